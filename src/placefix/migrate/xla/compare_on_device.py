"""Compare predictions with labels on the device, instead of bringing them to the host."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.values import Tensor, Unknown
from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import WAITS
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import receiver_of
from placefix.training.loops import loop_around
from placefix.training.program import Program
from placefix.training.reads import reads
from placefix.training.tensors import is_on_device
from placefix.training.uses import uses_of_value

NAME = "compare-on-device"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for read in reads(program).values():
        if read.form != "tensor" or not loop_around(program, read.node):
            continue
        if _ends_in_a_number(program, read.node):
            draft = Draft(program, spelling, read.node)
            draft.keep(read.node, read.tensor)
            yield draft.finding(WAITS, "reduce on the device")
            continue
        labels = [_counted_against(program, use) for use in uses_of_value(program, read.node) or ()]
        if labels and all(labels):
            draft = Draft(program, spelling, read.node)
            draft.keep(read.node, read.tensor)
            for label in filter(None, labels):
                draft.append(label, f".to({draft.device(label)})")
            yield draft.finding(WAITS, "compare on the device")


def _counted_against(program: Program, use: ast.expr) -> ast.expr | None:
    """`labels`, in `(use == labels).sum().item()` and its like."""
    match whole := program.parent[use]:
        case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
            other = right if left is use else left
        case ast.Attribute(_, "eq") if (eq := program.call_of(whole)) and eq.args:
            whole, other = eq, eq.args[0]
        case _:
            return None
    values = program.values(other)
    if is_on_device(program, other) or not all(isinstance(v, Tensor | Unknown) for v in values):
        return None
    return other if _ends_in_a_number(program, whole) else None


def _ends_in_a_number(program: Program, node: ast.AST) -> bool:
    """Whether `.sum().item()` or the like follows."""
    while receiver_of(call := program.parent[program.parent[node]], "float", "sum", "mean") is node:
        node = call
    return receiver_of(call, "item") is node
