"""Port `device_count() > 0` as a check for a GPU, and keep `n * device_count()` above 0."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.folding import drop_demand, fold
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.conditions import answers, flag_uses
from placefix.semantic.nodes import constant
from placefix.training.backends import runs_only_on_cuda
from placefix.training.demands import is_demand
from placefix.training.program import Program

NAME = "device-counts"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls("torch.cuda.device_count"):
        for count in (call, *flag_uses(program, call)):
            draft = Draft(program, spelling, count)
            check = _as_check(program, count)
            if check and is_demand(program, *check):
                yield drop_demand(draft, *check)
            elif check and check[1] and runs_only_on_cuda(program, count):
                fold(draft, *check)
                yield draft.finding("this asks again whether there is a GPU", "ask once")
            elif check and count is call:
                negation = "" if check[1] else "not "
                draft.replace(check[0], draft.spell(negation + "torch.cuda.is_available()"))
                yield draft.finding("this asks whether there is a GPU", "ask just that")
            elif _is_factor(program, count):
                draft.wrap(count, "max(1, ", ")")
                yield draft.finding("this count is 0 on the CPU", "count the CPU as one device")


def _as_check(program: Program, count: ast.expr) -> tuple[ast.expr, bool] | None:
    """The condition that tells no GPU from any, and its answer where there is one."""
    match parent := program.parent[count]:
        case ast.Compare() if found := answers(program, count, (0, 1, 2)):
            none, *some = found
            return None if none in some else (parent, not none)
        case ast.UnaryOp(ast.Not()):
            return count, True
        case ast.If(test) | ast.IfExp(test) | ast.Assert(test) if test is count:
            return count, True
    return None


def _is_factor(program: Program, count: ast.expr) -> bool:
    scales = ast.Mult | ast.Div | ast.FloorDiv
    match program.parent[count]:
        case ast.BinOp(left, ast.Mod(), right):
            return right is count and not isinstance(constant(left), str)
        case ast.BinOp(_, sign) | ast.AugAssign(_, sign):
            return isinstance(sign, scales)
    return False
