"""Moving a module without replacing its parameters, for the steps that depend on them."""

from __future__ import annotations

import ast

from placefix.migrate.common.draft import Draft


def keep_parameters(draft: Draft, move: ast.Call) -> None:
    """Only for this move: while PyTorch swaps parameters, `load_state_dict` can raise."""
    statement = draft.program.statement_of(move)
    if not any(isinstance(child, ast.stmt) for child in draft.program.children[statement]):
        draft.nest(statement, draft.spell("with keeping_parameters():"))
