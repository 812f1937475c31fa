"""Which code runs only if a condition has a given answer."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable

from placefix.semantic.flow import assigned_to, reaching
from placefix.semantic.imports import statements_in
from placefix.semantic.model import SemanticModel
from placefix.semantic.modules import is_main_guard
from placefix.semantic.nodes import constant, same_code
from placefix.semantic.scopes import loads, stores

EXITS = ("sys.exit", "builtins.exit", "builtins.quit", "os._exit")
COMPARISONS: dict[type[ast.cmpop], Callable[[int, int], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def runs_only_if(model: SemanticModel, node: ast.expr, answer: bool) -> list[ast.AST]:
    """The statements and expressions that are reached only if a condition has this answer."""
    match parent := model.parent[node]:
        case ast.UnaryOp(ast.Not()):
            return runs_only_if(model, parent, not answer)
        case ast.BoolOp(sign, operands) if answer == isinstance(sign, ast.And):
            return [*operands[operands.index(node) + 1 :], *runs_only_if(model, parent, answer)]
        case ast.IfExp(test, body, orelse) if test is node:
            return [body if answer else orelse]
        case ast.If(_, body, orelse):
            taken, other = (body, orelse) if answer else (orelse, body)
            leaves = other and (isinstance(other[-1], ast.Return) or gives_up(model, other[-1]))
            return [*taken, *(model.after(parent) if leaves else ())]
    return []


def user_of(model: SemanticModel, condition: ast.expr) -> ast.AST:
    """What takes a condition, past any `not`."""
    return next(n for n in model.ancestors(condition) if not isinstance(n, ast.UnaryOp))


def is_tested(model: SemanticModel, node: ast.expr) -> bool:
    """Whether only its truth matters: `if a`, `not a`, `while a and b`."""
    match parent := model.parent[node]:
        case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Assert(test):
            return test is node
        case ast.BoolOp():
            return is_tested(model, parent)
    return isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not)


def gives_up(model: SemanticModel, statement: ast.AST) -> bool:
    """Whether it raises or ends the process."""
    if isinstance(statement, ast.Assert):
        return constant(statement.test) is False
    match statement:
        case ast.Expr(ast.Call(function)) | ast.Call(function):
            return model.resolve_qualified_name(function) in EXITS
    return isinstance(statement, ast.Raise)


def may_leave(model: SemanticModel, block: Iterable[ast.stmt]) -> bool:
    """Whether some statement in it returns, raises or ends the process."""
    inner = statements_in(block, into_definitions=False)
    return any(isinstance(one, ast.Return) or gives_up(model, one) for one in inner)


def flag_uses(model: SemanticModel, condition: ast.expr) -> list[ast.Name]:
    """The uses of a variable that is assigned this condition and nothing else."""
    flag = assigned_to(model, condition)
    is_flag = isinstance(flag, ast.Name) and stores(model, flag) == [flag]
    return loads(model, flag) if is_flag and isinstance(flag, ast.Name) else []


def is_guarded(model: SemanticModel, node: ast.AST, condition: ast.expr, answer: bool) -> bool:
    """Whether `node` is reached only if the condition has this answer."""
    return any(model.is_within(node, part) for part in runs_only_if(model, condition, answer))


def compared_with(model: SemanticModel, operand: ast.AST) -> ast.expr | None:
    """`b`, given `a` in `a == b` or `b < a`."""
    match model.parent[operand]:
        case ast.Compare(left, [sign], [right]) if type(sign) in COMPARISONS:
            return right if left is operand else left
    return None


def answers(model: SemanticModel, operand: ast.expr, values: Iterable[int]) -> list[bool] | None:
    """What a comparison with an integer gives for each value: alike for `n > 1` and `2 <= n`."""
    test, limit = model.parent[operand], constant(compared_with(model, operand))
    if not (isinstance(test, ast.Compare) and isinstance(limit, int)):
        return None
    compare = COMPARISONS[type(test.ops[0])]
    return [compare(n, limit) if test.left is operand else compare(limit, n) for n in values]


def is_none_test(node: ast.AST) -> bool:
    match node:
        case ast.Compare(_, [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
            return True
    return False


def is_not_none(model: SemanticModel, use: ast.expr) -> bool:
    """Whether it is reached only after a test has shown that the same value is not None."""
    return any(
        is_guarded(model, use, test, isinstance(test.ops[0], ast.IsNot))
        for test in model.own(model.scope_of(use), ast.Compare)
        if is_none_test(test) and _is_same_value(model, test.left, use)
    )


def _is_same_value(model: SemanticModel, first: ast.expr, second: ast.expr) -> bool:
    pairs = zip(model.within(first, ast.Name), model.within(second, ast.Name), strict=True)
    return same_code(first, second) and all(
        reaching(model, one) == reaching(model, other) for one, other in pairs
    )


def runs_only_as_main(model: SemanticModel, node: ast.AST) -> bool:
    """Whether importing the file skips it."""
    tests = filter(is_main_guard, model.every(ast.Compare, model.tree_of(node)))
    return any(is_guarded(model, node, test, True) for test in tests)
