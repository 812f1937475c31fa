"""Running sums of values that a step loop reads from the device."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_value, reaching
from placefix.semantic.nodes import constant, same_code
from placefix.semantic.scopes import mentions
from placefix.training.accesses import access_of, returns_of
from placefix.training.captures import run_by
from placefix.training.interruptions import catchers_around, exposes, is_seen_unfinished
from placefix.training.loops import StepLoop, loop_around, loops_running
from placefix.training.program import Program
from placefix.training.reads import terms, type_of
from placefix.training.tensors import Number
from placefix.training.variables import is_shared


@dataclass(frozen=True)
class Addition:
    """`total += term`, `total = total - term`, or a moving average, all of which is the term."""

    statement: ast.stmt
    total: ast.expr
    term: ast.expr


def addition(statement: ast.AST) -> Addition | None:
    match statement:
        case ast.AugAssign(total, ast.Add() | ast.Sub(), term):
            return Addition(statement, total, term)
        case ast.Assign([total], ast.BinOp(old, ast.Add() | ast.Sub(), term)) if same_code(
            total, old
        ):
            return Addition(statement, total, term)
        case ast.Assign([total], ast.BinOp(_, ast.Add()) as term) if _has_factor(term, total):
            return Addition(statement, total, term)
    return None


def _has_factor(node: ast.expr, total: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _has_factor(node.left, total) or _has_factor(node.right, total)
    return same_code(node, total)


@remembered
def additions(program: Program) -> list[tuple[Addition, StepLoop]]:
    statements: list[ast.stmt] = [*program.every(ast.AugAssign), *program.every(ast.Assign)]
    found = filter(None, map(addition, statements))
    return [(added, loop) for added in found if (loop := loop_of_sum(program, added.statement))]


def loop_of_sum(program: Program, statement: ast.stmt) -> StepLoop | None:
    """Also for a sum over parameters, say, in a function that each step calls."""
    is_repeated = any(isinstance(outer, ast.For) for outer in program.enclosing(statement))
    callers = loops_running(program, statement) if is_repeated else []
    return loop_around(program, statement) or next(iter(callers), None)


@dataclass(frozen=True)
class Accumulator:
    """A local variable that is set up, then built up in `region`, and used afterwards."""

    first: ast.Name  # where it is set up
    value: ast.expr
    region: ast.stmt  # the outermost loop after that, or a `try` that can cut it short
    inside: list[ast.Name]  # its mentions in the region
    later: list[ast.Name]  # the uses that may see what the region made of it

    def starts_at_zero(self, program: Program) -> bool:
        """`total = 0`, but not `total = count = 0`."""
        match program.statement_of(self.first):
            case ast.Assign([_]):
                return is_number(self.value) and not constant(self.value)
        return False


def accumulator(program: Program, name: ast.expr, loop: StepLoop) -> Accumulator | None:
    if not (isinstance(name, ast.Name) and loop.body) or is_shared(program, name):
        return None
    inner = [n for n in program.enclosing(name) if isinstance(n, ast.For | ast.While)][:1]
    regions = (*inner, program.statement_of(loop.node))
    return next(filter(None, (_accumulator(program, name, region) for region in regions)), None)


def _accumulator(program: Program, name: ast.Name, region: ast.stmt) -> Accumulator | None:
    every = mentions(program, name)
    around = (c for c in catchers_around(program, region) if program.is_within(name, c))
    catchers = [catcher for catcher in around if exposes(program, catcher, name)]
    statement: ast.AST = region
    while isinstance(statement, ast.For | ast.While | ast.With | ast.Try):
        if isinstance(statement, ast.For | ast.While) or statement in catchers:
            region = statement
        before = program.before(statement)
        if earlier := [n for n in every if any(program.is_within(n, s) for s in before)]:
            first, inside = earlier[-1], [n for n in every if program.is_within(n, region)]
            value = assigned_value(program, first)
            if not value or program.statement_of(first) not in before:
                return None
            if any(program.is_within(first, catcher) for catcher in catchers):
                return None
            later = [n for n in every if n not in inside and _sees(program, n, first)]
            return Accumulator(first, value, region, inside, later)
        statement = program.parent[statement]
    return None


def _sees(program: Program, use: ast.Name, first: ast.Name) -> bool:
    bindings = reaching(program, use)
    updates = (n for n in bindings if addition(program.statement_of(n)))
    return is_use(program, use) and (first in bindings or any(updates))


def is_use(program: Program, name: ast.Name) -> bool:
    """Whether it needs the variable's value, as the target of `+=` does too."""
    return isinstance(name.ctx, ast.Load) or isinstance(program.parent[name], ast.AugAssign)


def is_number(node: ast.AST | None) -> bool:
    return type(constant(node)) in (int, float)


@dataclass(frozen=True)
class RunningSum:
    """An accumulator of Python numbers that could as well be a tensor."""

    kind: Number
    starts: dict[ast.Name, ast.expr]  # where it is set or reset, and to which literal
    terms: list[ast.expr]
    uses: list[ast.Name]  # in the region, other than to add to it


def running_sum(program: Program, total: Accumulator) -> RunningSum | None:
    added = (addition(program.statement_of(name)) for name in total.inside)
    sums = {a.statement: a.term for a in added if a and same_code(a.total, total.first)}
    others = [name for name in total.inside if program.statement_of(name) not in sums]
    uses = [name for name in others if isinstance(name.ctx, ast.Load)]
    starts = {n: assigned_value(program, n) for n in (total.first, *others) if n not in uses}
    literals = {name: value for name, value in starts.items() if value and is_number(value)}
    if literals != starts or any(terms(program, term) is None for term in sums.values()):
        return None
    if any(isinstance(program.parent[use], ast.Attribute) for use in (*uses, *total.later)):
        return None  # the total is used as a NumPy scalar
    kinds = {type_of(program, term) for term in sums.values()}
    is_count = kinds == {"integer"} and all(type(constant(v)) is int for v in starts.values())
    is_float = "float" in kinds or isinstance(constant(total.value), float)
    if not (is_count or is_float or _is_only_divided(program, [*uses, *total.later])):
        return None
    return RunningSum("integer" if is_count else "float", literals, [*sums.values()], uses)


def _is_only_divided(program: Program, uses: list[ast.Name]) -> bool:
    """Whether an integer and a float total would come to the same."""
    for use in uses:
        match program.parent[use]:
            case ast.AugAssign(_, ast.Div()):
                return True
            case ast.BinOp(_, ast.Div()):
                continue
        return False
    return bool(uses)


def is_only_added_to(program: Program, total: ast.expr, loop: StepLoop) -> bool:
    """Whether the loop runs to its end, and does nothing with this variable but add to it."""
    access = access_of(total)
    if not access or returns_of(program, loop) or is_seen_unfinished(program, total, loop.node):
        return False
    return all(
        (added := addition(program.statement_of(name))) and program.is_within(name, added.total)
        for name in run_by(program, loop).intersection(mentions(program, access.root))
    )
