"""Constant folding: replace a condition whose answer is known, and drop the dead branch."""

from __future__ import annotations

import ast

from placefix.migrate.common.draft import Draft
from placefix.model.finding import Finding
from placefix.semantic.conditions import gives_up, is_tested, runs_only_if, user_of
from placefix.semantic.nodes import as_choice
from placefix.training.cuda_code import only_asks
from placefix.training.demands import reports_its_answer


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
            others = [operand for operand in operands if operand is not node]
            if len(others) == 1:
                draft.keep(parent, others[0])
            else:
                draft.replace(parent, ast.unparse(ast.BoolOp(operator, others)))
        case ast.BoolOp() if is_tested(program, parent) and only_asks(program, parent):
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
