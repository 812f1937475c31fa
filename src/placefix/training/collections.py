"""Lists, buffers and tensors that a step loop fills with what it computes on the device."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from placefix.interpreter.values import Placed, Sequence
from placefix.semantic.flow import reaching
from placefix.semantic.nodes import method_of, receiver_of, same_code
from placefix.semantic.scopes import is_receiver, stores, variable_of
from placefix.training.accesses import access_of, flush_points, may_alias, touches
from placefix.training.batches import has_uniform_batches
from placefix.training.interruptions import is_seen_unfinished
from placefix.training.loops import StepLoop, exits, loop_around, loops_running
from placefix.training.program import Program
from placefix.training.reads import Read, reads, terms
from placefix.training.sums import Accumulator, accumulator
from placefix.training.tensors import is_on_device, operation

_BUFFERS = ("torch.zeros", "torch.empty", "numpy.zeros", "numpy.empty")


@dataclass(frozen=True)
class Collecting:
    """`into.append(item)`, `into.extend(item)` or `into += [item]`, where the item is read."""

    statement: ast.stmt
    loop: StepLoop
    into: ast.expr
    item: ast.expr
    is_spread: bool  # `extend`: the item's elements are added one by one
    read: Read | None  # None for arithmetic on reads, which gives a number


def collectings(program: Program) -> Iterator[Collecting]:
    for statement in dict.fromkeys(map(program.statement_of, reads(program))):
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(into, "append" | "extend" as method), [item])):
                is_spread, is_list = method == "extend", not program.callees(statement.value)
            case ast.AugAssign(into, ast.Add(), ast.List([item])):
                is_spread, is_list = False, True
            case ast.AugAssign(into, ast.Add(), item) if item in reads(program):
                is_spread, is_list = True, reads(program)[item].form == "list"
            case _:
                continue
        loop = _loop_filling(program, statement, into) if is_list else None
        if loop is None or yields(program, loop):
            continue
        read = reads(program).get(item)
        if terms(program, item):
            yield Collecting(statement, loop, into, item, is_spread, None)
        elif read and read.form != "number" and not _is_joined(program, read.tensor):
            yield Collecting(statement, loop, into, item, is_spread, read)


def yields(program: Program, loop: StepLoop) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in program.within(loop.node))


def _is_joined(program: Program, tensor: ast.expr) -> bool:
    """Whether it already joins what many steps have collected."""
    match tensor:
        case ast.Call(_, [ast.Name()]):
            return program.called(tensor) in ("torch.cat", "torch.stack")
    return False


def _loop_filling(program: Program, statement: ast.stmt, into: ast.expr) -> StepLoop | None:
    """The loop around the statement, or the only one that calls its function and sees the list."""
    if loop := loop_around(program, statement):
        return loop
    access, callers = access_of(into), program.callers(program.scope_of(statement))
    match loops_running(program, statement):
        case [loop] if access and all(program.is_within(call, loop.node) for call in callers):
            is_visible = variable_of(program, access.root).scope is program.scope_of(loop.node)
            is_own = is_receiver(program, access.root) and receiver_in(program, statement, loop)
            return loop if is_visible or is_own else None
    return None


def receiver_in(program: Program, statement: ast.stmt, loop: StepLoop) -> ast.Name | None:
    """The loop's variable for the object that is `self` in the method of this statement."""
    calls = program.callers(program.scope_of(statement))
    match [receiver_of(call, method_of(call)) for call in calls]:
        case [ast.Name() as first, *others] if all(may_alias(program, first, o) for o in others):
            is_rebound = any(program.is_within(n, loop.node) for n in stores(program, first))
            return None if is_rebound else first
    return None


def local_list(program: Program, found: Collecting) -> Accumulator | None:
    """The list as an accumulator, if it starts empty and its loops mention it only once."""
    match local := accumulator(program, found.into, found.loop):
        case Accumulator(value=ast.List([]), inside=[_]):
            return local
    return None


def can_be_concatenated(program: Program, read: Read, loop: StepLoop) -> bool:
    """Pieces that differ past their first dimension fit in a list, but not in one tensor."""
    match operation(program, read.tensor):
        case ("flatten" | "ravel", [_]) | (
            "view" | "reshape",
            [_, ast.UnaryOp(ast.USub(), ast.Constant(1))],
        ):
            return True
    return ranks_of(program, read.tensor) == {1} or has_uniform_batches(program, loop)


def ranks_of(program: Program, tensor: ast.expr) -> set[int | None]:
    return {value.rank if isinstance(value, Placed) else None for value in program.values(tensor)}


def filled_buffers(program: Program, loop: StepLoop) -> Iterator[tuple[ast.Assign, Accumulator]]:
    """Each `losses[k] = loss.item()` in `for k in range(n)`, after `losses = torch.zeros(n)`."""
    match loop.node:
        case ast.For(index, ast.Call(_, [count]) as numbers):
            if program.called(numbers) != "builtins.range" or any(exits(program, loop.node)):
                return
        case _:
            return
    for statement in loop.body:
        match statement:
            case ast.Assign([ast.Subscript(buffer, at)], item) if same_code(at, index) and terms(
                program, item
            ):
                match local := accumulator(program, buffer, loop):
                    case Accumulator(
                        value=ast.Call(_, [size], []) as made, inside=[_], region=loop.node
                    ):
                        if program.called(made) in _BUFFERS and same_code(size, count):
                            yield statement, local


class Growth(NamedTuple):
    """`whole = torch.cat([whole, piece])` on the device, in a step loop."""

    call: ast.Call
    whole: ast.expr
    piece: ast.expr
    loop: StepLoop

    def can_be_joined_later(self, program: Program) -> bool:
        """Whether nothing in the loop uses the tensor as it grows."""
        return (
            isinstance(self.whole, ast.Name)
            and flush_points(program, program.statement_of(self.call), self.whole, self.loop) == []
            and not touches(program, program.within(self.piece), self.whole)
            and not is_seen_unfinished(program, self.whole, self.loop.node)
        )


def growing_tensors(program: Program) -> Iterator[Growth]:
    for call in program.calls("torch.cat", "torch.concat"):
        match program.parent[call], call.args:
            case ast.Assign([whole]), [ast.List([old, piece]) | ast.Tuple([old, piece]), *_]:
                loop = loop_around(program, call)
                is_carried = not isinstance(old, ast.Name) or whole in reaching(program, old)
                if loop and is_carried and same_code(whole, old) and is_on_device(program, call):
                    yield Growth(call, whole, piece, loop)


def lists_read_by_item(program: Program) -> Iterator[tuple[ast.ListComp, ast.Name]]:
    """Each `[t.item() for t in tensors]`, and its list."""
    for read in reads(program).values():
        match node := program.parent[read.node]:
            case ast.ListComp(item, [ast.comprehension(name, ast.Name() as tensors, [])]):
                is_list = all(
                    isinstance(v, Sequence) and v.is_list for v in program.values(tensors)
                )
                if is_list and same_code(name, read.tensor) and method_of(item) == "item":
                    yield node, tensors
