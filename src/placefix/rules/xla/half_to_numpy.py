"""Widen what autocast may leave in bfloat16 before NumPy, which lacks that type."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.analysis.training.precision import AUTOCASTS
from placefix.analysis.training.program import Program, method_of
from placefix.analysis.training.reads import reads
from placefix.analysis.training.tensors import is_forward, is_full_precision, operation
from placefix.analysis.training.variables import definitions
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    regions = [program.statement_of(call) for call in program.calls(*AUTOCASTS)]
    for read in reads(program).values() if regions else ():
        if method_of(read.node) == "numpy" and _comes_from(program, read.tensor, regions):
            draft = Draft(program, spelling, read.node)
            draft.append(read.tensor, ".float()")
            yield draft.finding("NumPy has no bfloat16", "convert to float32 first")


def _comes_from(program: Program, tensor: ast.expr, regions: list[ast.stmt]) -> bool:
    queue = [tensor]
    for node in queue:
        if is_full_precision(program, node):
            continue
        if is_forward(program, node) and any(program.is_within(node, region) for region in regions):
            return True
        parts = operation(program, node)[1][:1] or [
            n for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)
        ]
        queue += (n for n in definitions(program, node) or parts if n not in queue)
    return False
