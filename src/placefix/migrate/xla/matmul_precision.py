"""Keep a demand for exact float32 products, which a TPU computes in bfloat16 by default."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import constant, same_code
from placefix.training.precision import exactness_demands
from placefix.training.program import Program

NAME = "matmul-precision"
CONSEQUENCE = Consequence.WRONG


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    demands = exactness_demands(program)
    for statement, setting in demands.items():
        draft = Draft(program, spelling, statement)
        earlier = (demands[s] for s in program.before(statement) if s in demands)
        if any(same_code(setting, other) for other in earlier):
            draft.delete(statement)  # XLA has one setting for products and convolutions
        else:
            level = _level(draft, statement, setting)
            draft.replace(statement, draft.spell("xla_backends.set_mat_mul_precision({})", level))
        yield draft.finding("XLA ignores this setting of precision", "use `set_mat_mul_precision`")


def _level(draft: Draft, statement: ast.stmt, setting: ast.expr) -> str:
    if constant(setting) is not None:
        return draft.spell('"highest"')
    if isinstance(statement, ast.Assign):
        return draft.spell('"default" if {} else "highest"', setting)
    return draft.spell('"highest" if {} == "highest" else "default"', setting)
