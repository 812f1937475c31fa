"""Which conditions keep a program from doing its work where there is no GPU."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from placefix.migrate.accelerator.remaining import has_portable_work, only_shows
from placefix.migrate.common.draft import Draft
from placefix.migrate.common.folding import fold
from placefix.model.changes import FunctionNode
from placefix.model.finding import Finding
from placefix.semantic.conditions import flag_uses, gives_up, runs_only_if
from placefix.semantic.flow import returned
from placefix.semantic.nodes import method_of, same_code
from placefix.training.program import Program

_LONGEST_CHAIN = 5


def carriers(program: Program, check: ast.expr, depth: int = 0) -> Iterator[ast.expr]:
    """A check that holds on a GPU, and the flags and calls that hand its answer on."""
    yield check
    further: Iterable[ast.expr]
    match program.parent[check]:
        case ast.Return() if isinstance(function := program.scope_of(check), FunctionNode):
            callers = program.callers(function) if returned(program, function) == [check] else []
            further = (call for call in callers if program.callees(call) == [function])
        case ast.Assign([ast.Attribute(_, name) as flag]):
            same = [node for node in program.every(ast.Attribute) if node.attr == name]
            is_only = [node for node in same if isinstance(node.ctx, ast.Store)] == [flag]
            further = (n for n in same if is_only and n is not flag and same_code(n, flag))
        case _:
            further = flag_uses(program, check)
    for carrier in further if depth < _LONGEST_CHAIN else ():
        yield from carriers(program, carrier, depth + 1)


def drop_demand(draft: Draft, condition: ast.expr, answer: bool) -> Finding:
    program, statement = draft.program, draft.program.statement_of(condition)
    does_more = any(only_shows(n) for f in program.callees(condition) for n in ast.walk(f))
    if isinstance(statement, ast.Expr):
        draft.delete(statement)
    else:
        if does_more:
            draft.insert("before", statement, program.code(condition))
        fold(draft, condition, answer)
    return draft.finding("the program gives up without CUDA", "let it run on what there is")


def is_demand(program: Program, condition: ast.expr, answer: bool) -> bool:
    """Whether the program ends here unless the condition has the answer that a GPU gives."""
    statement = program.statement_of(condition)
    if isinstance(statement, ast.Assert):
        is_negated = isinstance(program.parent[condition], ast.UnaryOp)
        return answer != is_negated and program.is_within(condition, statement.test)
    if isinstance(statement, ast.Expr) and isinstance(either := statement.value, ast.BoolOp):
        is_guard = answer and isinstance(either.op, ast.Or) and either.values[:-1] == [condition]
        return is_guard and gives_up(program, either.values[-1])
    if not isinstance(statement, ast.If):
        return False
    work = runs_only_if(program, condition, answer)
    without = runs_only_if(program, condition, not answer)
    match [part for part in without if isinstance(part, ast.stmt)]:
        case [*_, last] as branch if _leaves(program, last):
            # What follows the `if` may be a whole fallback that happens to end in an error.
            return program.parent[last] is statement or all(map(only_shows, branch[:-1]))
        case [ast.Expr(), *_, ast.Return(None)]:
            return has_portable_work(program, work) or _trains(program, work)
        case [*said, ast.Return(None | ast.Constant())] | [*said] if without:
            return all(map(only_shows, said)) and _trains(program, work)
    return False


def _leaves(program: Program, statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(parser, "error" | "exit"))) if any(
            ast.unparse(parser) == ast.unparse(own) for _, own in program.method_calls("parse_args")
        ):
            return True
    return gives_up(program, statement)


def _trains(program: Program, roots: Iterable[ast.AST]) -> bool:
    return any(method_of(node) == "backward" for node in _reached(program, roots))


def _reached(program: Program, roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All of this code, and of the program's functions that it calls."""
    queue = list(roots)
    for root in queue:
        for node in ast.walk(root):
            yield node
            queue += (callee for callee in program.callees(node) if callee not in queue)
