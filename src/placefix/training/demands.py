"""The conditions that keep a program from doing its work where there is no GPU."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from placefix.semantic.conditions import gives_up, runs_only_if
from placefix.semantic.nodes import method_of, same_code
from placefix.training.cuda_code import has_portable_work, only_shows
from placefix.training.program import Program
from placefix.training.work import reach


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
            return program.parent[last] is statement or _only_show(program, branch[:-1])
        case [ast.Expr(), *_, ast.Return(None)]:
            return has_portable_work(program, work) or _trains(program, work)
        case [*said, ast.Return(None | ast.Constant())] | [*said] if without:
            return _only_show(program, said) and _trains(program, work)
    return False


def reports_its_answer(program: Program, condition: ast.expr) -> bool:
    """Whether the condition calls a function of the program's that also prints something."""
    return any(only_shows(program, node) for node in reach(program, [condition]))


def _only_show(program: Program, statements: Iterable[ast.stmt]) -> bool:
    return all(only_shows(program, statement) for statement in statements)


def _leaves(program: Program, statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(parser, "error" | "exit"))) if any(
            same_code(parser, own) for _, own in program.method_calls("parse_args")
        ):
            return True
    return gives_up(program, statement)


def _trains(program: Program, roots: Iterable[ast.AST]) -> bool:
    return any(method_of(node) == "backward" for node in reach(program, roots))
