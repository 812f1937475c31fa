"""A model that one side of an `if` moves, and that another side, on a GPU too, forgets.

The interpreter has one place for a model on all paths, so such a model counts as moved.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable

from placefix.interpreter.definitions import Variables
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Model
from placefix.interpreter.observations import Contact, GpuSide, Meeting, UnmovedModel
from placefix.interpreter.operations.meetings import PlacedOperand
from placefix.interpreter.operations.modes import fork_between
from placefix.interpreter.operations.unmoved import holders_of
from placefix.interpreter.origins import origins_of
from placefix.interpreter.places import BY_OPTION, is_chosen
from placefix.interpreter.proofs import is_within, was_ever_a_tensor
from placefix.interpreter.reach import name_of
from placefix.interpreter.values import SOME, Branch, Placed, Tensor, Value
from placefix.semantic.definitions import attributes_assigned, attributes_used
from placefix.semantic.nodes import contains, structure, without_not


def note_gpu_side(frame: Frame, body: list[ast.stmt], branch: Branch) -> None:
    is_elif = len(body) == 1 and isinstance(body[0], ast.If)  # which has sides of its own
    if body and not is_elif and not frame.is_in_model:
        frame.state.gpu_sides[branch] = GpuSide(body, branch, frame.snapshot())


def compare_ends(frame: Frame, fork: ast.If, one: Variables, other: Variables) -> None:
    """Sides that differ in where they put data, or in what the device is, differ on purpose."""
    pairs = ((one.get(name), other.get(name)) for name in {*one, *other})
    is_uneven = any(
        _is_on_device(first) != _is_on_device(second)
        for first, second in pairs
        if first is not second
    )
    stored = (s.value for s in frame.notes.stored.values() if contains(fork, s.at.statement))
    if is_uneven or any(map(_is_on_device, stored)):
        blocks, known = {id(fork.body), id(fork.orelse)}, frame.state.gpu_sides
        frame.state.gpu_sides = {at: side for at, side in known.items() if blocks.isdisjoint(at)}


def _is_on_device(value: Value | None) -> bool:
    return isinstance(value, Placed) and is_chosen(value.place)


def check_this_side(frame: Frame, layer: Model, node: ast.expr, given: PlacedOperand) -> None:
    """Record a meeting if only other sides move the layer, as `train()` may and `test()` not."""
    model, home, _, is_in_loop = layer.history.arrivals[0]
    if not is_in_loop and not frame.mode.may_be_cpu_path and was_ever_a_tensor(given[0]):
        unmoved = UnmovedModel(model, home, holders_of(frame, model), is_moved_elsewhere=True)
        _record(frame, node, given, unmoved)


def _record(frame: Frame, node: ast.expr, given: PlacedOperand, unmoved: UnmovedModel) -> None:
    operands = Tensor(unmoved.place, SOME), None, *given, given[0].place
    meeting = Meeting(Contact.WEIGHTS, node, frame.snapshot(), *operands, unmoved)
    frame.observations.meetings.append(meeting)
    for member in unmoved.model.family():
        member.history.arrivals = ()


def check_every_side(frame: Frame, layer: Model, node: ast.expr, given: PlacedOperand) -> None:
    """Record a meeting if some GPU's path leads here without a move of the layer."""
    model, home, first, _ = layer.history.arrivals[0]
    built = origins_of(home)[0].snapshot
    if _is_moved_only_by_the_way(frame, layer, built.branch) and BY_OPTION not in given[0].place:
        _record(frame, node, given, UnmovedModel(model, home, holders_of(frame, model)))
        return
    for side in (
        one for one in frame.state.gpu_sides.values() if fork_between(frame, one.branch, first)
    ):
        forks = [fork_between(frame, side.branch, one.branch) for one in layer.history.arrivals]
        is_apart = any(
            fork_between(frame, side.branch, one) for one in (built.branch, frame.branch)
        )
        if not all(forks) or is_apart or side.end.time < built.time:
            continue
        if _is_forgotten(model, side) and _is_always_reached(frame, side, [*filter(None, forks)]):
            _record(frame, node, given, UnmovedModel(model, home, (), side))
            return


def _is_moved_only_by_the_way(frame: Frame, layer: Model, built: Branch) -> bool:
    """As in `if args.resume:`, which is not about the device, while every run comes to this use."""
    (only, *others), state = layer.history.arrivals, frame.state
    blocks = [one for one in only.branch if one not in built and one not in frame.branch]
    is_optional = any(one in state.modes and one in state.forks for one in blocks)
    is_about_device = not frame.observations.device_branches.keys().isdisjoint(blocks)
    is_in_a_mode = any(one in state.modes for one in frame.branch if one not in built)
    is_alone = not others and not only.is_in_loop and not frame.mode.may_be_cpu_path
    return is_optional and is_alone and not is_about_device and not is_in_a_mode


def _is_forgotten(model: Model, side: GpuSide) -> bool:
    """Not if the side puts another model in its place, or moves some parts of it."""
    name = name_of(model, side.end)
    moves = (one for member in model.family() for one in member.history.arrivals)
    if name is None or any(is_within(one.branch, side.branch) for one in moves):
        return False
    return name.partition(".")[2] not in attributes_assigned(side.body)


def _is_always_reached(frame: Frame, side: GpuSide, forks: list[ast.If]) -> bool:
    """Whether no later condition may keep the side's path, or its data, from this point."""
    known = frame.state.forks
    user = next((one for one in frame.stack() if not one.is_in_model), frame)
    before = (*side.branch, *(user.caller.branch if user.caller else ()))
    around = ((known.get(block), block) for block in frame.branch if block not in before)
    if any(fork and (block == id(fork.body) or fork.orelse) for fork, block in around):
        return False
    answers = dict(_answer(fork, id(fork.body) in side.branch) for fork in forks)
    others = (fork for fork in known.values() if fork not in forks)
    return all(_only_adds_to(answers, fork) for fork in others)


def _answer(fork: ast.If, is_taken: bool) -> tuple[Hashable, bool]:
    """What it asks, without any `not`, and the answer that leads into its body or past it."""
    question, holds_if = without_not(fork.test)
    return structure(question), holds_if == is_taken


def _only_adds_to(answers: dict[Hashable, bool], fork: ast.If) -> bool:
    """Whether a path with these answers misses nothing here that another path does."""
    question, answer = _answer(fork, is_taken=True)
    if question not in answers:
        return True
    return answers[question] == answer and not fork.orelse and all(map(_goes_on, fork.body))


def _goes_on(statement: ast.stmt) -> bool:
    """As a move to the GPU or a message does."""
    return isinstance(statement, ast.Assign | ast.Expr) and "cpu" not in attributes_used(statement)
