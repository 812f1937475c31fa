"""Settling a condition whose answer the target fixes, and dropping the code that it rules out."""

from __future__ import annotations

import ast

from placefix.migrate.common.draft import Draft, only_asks


def fold(draft: Draft, node: ast.expr, answer: bool) -> None:
    program = draft.program
    match parent := program.parent[node]:
        case ast.UnaryOp(ast.Not()):
            fold(draft, parent, not answer)
        case ast.BoolOp(operator, operands) if answer == isinstance(operator, ast.And):
            others = [operand for operand in operands if operand is not node]
            if len(others) == 1:
                draft.keep(parent, others[0])
            else:
                draft.replace(parent, ast.unparse(ast.BoolOp(operator, others)))
        case ast.BoolOp() if _is_tested(draft, parent) and only_asks(program, parent):
            fold(draft, parent, answer)
        case ast.IfExp(test, ast.Constant(True), ast.Constant(False)):
            draft.keep(parent, test)  # says no more than its test, which the next round settles
        case ast.IfExp(test, body, orelse) if test is node:
            draft.keep(parent, body if answer else orelse)
        case ast.If(_, body, orelse):
            draft.keep_branch(parent, "body" if answer else "orelse")
            kept = body if answer else orelse
            if kept and isinstance(kept[-1], ast.Return):
                for unreachable in program.after(parent):
                    draft.delete(unreachable)
        case ast.Assert(test) if answer and test is node:
            draft.delete(parent)
        case _:
            draft.replace(node, str(answer))


def _is_tested(draft: Draft, node: ast.expr) -> bool:
    """Whether only the truth of the expression matters."""
    parent = draft.program.parent[node]
    return isinstance(parent, ast.UnaryOp) or getattr(parent, "test", None) is node
