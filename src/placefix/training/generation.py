"""Generation: a loop that feeds a model its own tokens, and takes the last position's output."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from placefix.semantic.flow import assigned_to, reaching
from placefix.semantic.nodes import argument, constant, same_code
from placefix.semantic.scopes import loads, mentions
from placefix.training.collections import Growth
from placefix.training.interruptions import is_seen_unfinished
from placefix.training.loops import exits
from placefix.training.program import Program
from placefix.training.tensors import is_forward
from placefix.training.variables import is_shared


@dataclass(frozen=True)
class Generation:
    tokens: ast.Name  # what grows
    call: ast.Call  # of the model; its first argument is the tokens, or the last `limit` of them
    limit: ast.expr | None
    count: ast.expr | None  # of the tokens that are added at most
    picks: list[ast.Subscript]  # each `logits[:, -1]`
    forward: ast.FunctionDef | None  # None if the model is a library's


def generation(program: Program, growth: Growth) -> Generation | None:
    """None unless the model is all that needs the tokens on the device."""
    tokens, loop = growth.whole, growth.loop.node
    if not (isinstance(tokens, ast.Name) and isinstance(loop, ast.For | ast.While)):
        return None
    if constant(argument(growth.call, 1, "dim")) != 1:
        return None
    if is_shared(program, tokens) or is_seen_unfinished(program, tokens, loop):
        return None
    if any(isinstance(early, ast.Return) for early in exits(program, loop)):
        return None
    feeding = _Feeding(program, loop, growth.call)
    if not feeding.only_feeds(tokens) or len(feeding.calls) != 1 or len(feeding.limits) > 1:
        return None
    [call], count = feeding.calls, _count(program, loop)
    limit, picks = next(iter(feeding.limits), None), _picks(program, call)
    others = [*call.args[1:], *call.keywords]  # a mask or a cache would have the old length
    is_apart = not any(program.is_within(pick, growth.call) for pick in picks or ())
    if not (picks and is_apart) or others or not (limit or count):
        return None
    match program.callees(call):
        case [ast.FunctionDef() as forward]:
            return Generation(tokens, call, limit, count, picks, forward)
        case []:
            return Generation(tokens, call, limit, count, picks, None)
    return None


def takes_the_last(node: ast.AST) -> ast.expr | None:
    """The index, in `x[:, -1]`, `x[:, [-1], :]` and `x[:, -1:]`."""
    match node:
        case ast.Subscript(_, ast.Tuple([ast.Slice(None, None, None), index, *rest]), ast.Load()):
            match index:
                case ast.List([last]) | ast.Slice(last, None, None) | last if _is_last(last):
                    return index if all(same_code(part, ast.Slice()) for part in rest) else None
    return None


def _is_last(index: ast.expr | None) -> bool:
    match index:
        case ast.UnaryOp(ast.USub(), ast.Constant(1)):
            return True
    return False


class _Feeding:
    """Follows the tokens through a loop, past a crop to the last few, into the model."""

    def __init__(self, program: Program, loop: ast.stmt, joining: ast.Call) -> None:
        self.program, self.loop, self.joining = program, loop, joining
        self.calls: set[ast.Call] = set()
        self.limits: list[ast.expr] = []

    def only_feeds(self, name: ast.Name) -> bool:
        program = self.program
        uses = [use for use in mentions(program, name) if use is not name]
        inside = [use for use in uses if program.is_within(use, self.loop)]
        is_joined = any(program.is_within(use, self.joining) for use in inside)
        return (is_joined or inside == uses) and all(map(self._feeds, inside))

    def _feeds(self, node: ast.expr) -> bool:
        program = self.program
        match parent := program.parent[node]:
            case ast.Attribute(_, "size" | "shape"):
                return True
            case ast.Tuple([first, _]) | ast.List([first, _]) if parent is self.joining.args[0]:
                return first is node
            case ast.Subscript(
                _,
                ast.Tuple([ast.Slice(None, None), ast.Slice(ast.UnaryOp(ast.USub(), limit), None)]),
            ) if _is_setting(program, limit, self.loop):
                self.limits.append(limit)
                return self._feeds(parent)
            case ast.IfExp(ast.Compare(_, [ast.LtE() | ast.Lt()], [limit]), _, crop) | ast.IfExp(
                ast.Compare(_, [ast.GtE() | ast.Gt()], [limit]), crop
            ):
                # Only what is short enough may go uncropped.
                ends = (part.operand for part in program.within(crop, ast.UnaryOp))
                return any(same_code(end, limit) for end in ends) and self._feeds(parent)
            case ast.Call(_, [first, *_]) if first is node and is_forward(program, parent):
                self.calls.add(parent)
                return not program.is_conditional(parent, self.loop)
            case ast.Assign([ast.Name() as target], value) if value is node:
                return not is_shared(program, target) and self.only_feeds(target)
        return False


def _is_setting(program: Program, node: ast.expr, loop: ast.stmt) -> bool:
    """Whether it is a number, or names one, that is the same before the loop as in it."""
    if isinstance(node, ast.Attribute):
        return _is_setting(program, node.value, loop)
    if isinstance(node, ast.Name):
        return not any(program.is_within(store, loop) for store in reaching(program, node))
    return isinstance(node, ast.Constant)


def _count(program: Program, loop: ast.For | ast.While) -> ast.expr | None:
    match loop:
        case ast.For(_, ast.Call(_, [count]) as numbers):
            is_range = program.called(numbers) == "builtins.range"
            return count if is_range and _is_setting(program, count, loop) else None
    return None


def _picks(program: Program, output: ast.expr) -> list[ast.Subscript] | None:
    """Where the last position is taken from the model's output; None if it has any other use."""
    parent = program.parent[output]
    if isinstance(parent, ast.Subscript) and _is_last(takes_the_last(parent)):
        return [parent]
    unused: list[ast.expr] = []
    match parent, assigned_to(program, output):
        case (ast.Attribute(_, "logits") | ast.Subscript(_, ast.Constant(0))) as part, _:
            return _picks(program, part)
        case _, ast.Name() as target:
            pass
        case _, ast.Tuple([ast.Name() as target, *unused]):
            pass
        case _:
            return None
    if is_shared(program, target) or any(_uses(program, name) for name in unused):
        return None
    found = [_picks(program, use) for use in _uses(program, target)]
    return [pick for picks in found for pick in picks or ()] if all(found) else None


def _uses(program: Program, target: ast.expr) -> list[ast.expr]:
    if not isinstance(target, ast.Name):
        return [target]
    return [use for use in loads(program, target) if target in reaching(program, use)]
