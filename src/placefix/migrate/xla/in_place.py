"""Moving a module without replacing its parameters, for the steps that depend on them."""

from __future__ import annotations

import ast

from placefix.migrate.common.draft import Draft
from placefix.semantic.nodes import argument, receiver_of


def keep_parameters(draft: Draft, move: ast.Call) -> None:
    """`model.to(device, dtype)` becomes `move_in_place(model, device).to(dtype)`.

    Only for this move: while PyTorch swaps parameters, `load_state_dict` can raise.
    """
    module, device = receiver_of(move, "to", "cpu"), argument(move, 0, "device")
    assert module
    options = (k for k in move.keywords if k.arg not in ("device", "non_blocking"))
    rest = ", ".join([*map(draft.program.code, move.args[1:]), *map(draft.program.code, options)])
    end = draft.spell(", {})", device) if device else draft.spell(', "cpu")')
    draft.keep(move, module, draft.spell("move_in_place("), end + (rest and f".to({rest})"))
