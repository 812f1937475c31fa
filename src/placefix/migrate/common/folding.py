"""Constant folding: replace a condition whose answer is known, and drop the dead branch."""

from __future__ import annotations

import ast

from placefix.migrate.common.draft import Draft
from placefix.model.finding import Finding
from placefix.semantic.conditions import gives_up, is_tested, runs_only_if, user_of
from placefix.semantic.nodes import as_choice
from placefix.training.cuda_code import only_asks
from placefix.training.demands import reports_its_answer
from placefix.training.program import Program


def fold(draft: Draft, node: ast.expr, answer: bool) -> None:
    program = draft.program
    dead = runs_only_if(program, node, not answer)
    user = user_of(program, node)
    match as_choice(user):
        case test, ast.Constant(True), ast.Constant(False) if isinstance(user, ast.expr):
            draft.keep(user, test)  # says no more than its test, which the next round settles
            return
    match parent := program.parent[node]:
        case ast.UnaryOp(ast.Not()):
            fold(draft, parent, not answer)
        case ast.BoolOp(operator, operands) if answer == isinstance(operator, ast.And):
            others = [other for other in operands if other is not node]
            if len(others) == 1:
                draft.keep(parent, others[0])
            else:
                sign = " and " if answer else " or "
                draft.replace(parent, sign.join(operand(program, other) for other in others))
        case ast.BoolOp() if _settles(program, node, answer):
            fold(draft, parent, answer)
        case ast.IfExp(test, body, orelse) if test is node:
            draft.keep(parent, orelse if body in dead else body)
        case ast.If(_, body, orelse):
            draft.keep_branch(parent, "orelse" if body[0] in dead else "body")
            # After an exit the rest of the program is dead too, but it is not ours to delete.
            if not any(gives_up(program, last) for last in (body if answer else orelse)[-1:]):
                for statement in (later for later in program.after(parent) if later in dead):
                    draft.delete(statement)
        case ast.Assert(test) if answer and test is node:
            draft.delete(parent)
        case _:
            draft.replace(node, str(answer))


def _settles(program: Program, node: ast.expr, answer: bool) -> bool:
    """Whether `a and False` may become `False`, or `a or True` may become `True`."""
    whole = program.parent[node]
    assert isinstance(whole, ast.BoolOp)
    earlier = whole.values[: whole.values.index(node)]
    # The value of `args.gpu or True` can be a number that someone needs.
    is_boolean = not answer or all(isinstance(one, ast.Compare | ast.UnaryOp) for one in earlier)
    is_truth = is_boolean or is_tested(program, whole)
    return is_truth and all(only_asks(program, one) for one in earlier)


def operand(program: Program, node: ast.expr) -> str:
    """Code for an expression that is to stand beside `and` or `or`."""
    needs_brackets = isinstance(node, ast.BoolOp | ast.IfExp | ast.NamedExpr | ast.Lambda)
    code = program.code(node)
    return f"({code})" if needs_brackets or node.lineno != node.end_lineno else code


def drop_demand(draft: Draft, condition: ast.expr, answer: bool) -> Finding:
    """Remove an exit for want of a GPU."""
    program, statement = draft.program, draft.program.statement_of(condition)
    if isinstance(statement, ast.Expr):
        draft.delete(statement)
    else:
        if reports_its_answer(program, condition):
            draft.insert("before", statement, program.code(condition))
        fold(draft, condition, answer)
    return draft.finding("the program gives up without CUDA", "let it run on what there is")
