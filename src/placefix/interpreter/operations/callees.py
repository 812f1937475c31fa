"""Which of the project's functions a call that cannot be followed may be of."""

from __future__ import annotations

from itertools import product

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.clues import ANY_NAME, CALLBACK, Clue, Deed
from placefix.interpreter.contents import leaves
from placefix.interpreter.definitions import Member
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import place_of
from placefix.interpreter.operations.meetings import placed_leaves
from placefix.interpreter.places import is_chosen
from placefix.interpreter.values import Other, Sequence, Unknown, Value, other_type
from placefix.semantic.nodes import method_of


def note_call(
    frame: Frame, arguments: Arguments, callee: Value, *, is_method: bool
) -> tuple[str, ...]:
    """Leave clues for them, and return the names of those whose result it may well give."""
    if not isinstance(callee, Unknown) or arguments.is_indirect:
        return ()  # a library's callable is none of them
    named = (name,) if (name := method_of(arguments.node)) else ()
    numbers = [key for key, (value, _) in arguments.by_key() if _holds_only_numbers(value)]
    is_nameless = frame.run.is_program and not is_method
    shows_a_device = is_nameless and _shows_a_device(arguments, callee)
    others = _nameless(frame, callee) if shows_a_device or (is_nameless and numbers) else ()
    passed = product((*named, *others), numbers)
    frame.observations.clues.update(Clue(Deed.PASSES_A_NUMBER, *pair) for pair in passed)
    if callee.has_computed_stores:
        frame.observations.clues.add(Clue(Deed.STORES_A_NUMBER, ANY_NAME))
    # Without a device, a nameless call says too little to hold back all that it may be.
    return (*named, *others) if shows_a_device else named


def _nameless(frame: Frame, callee: Unknown) -> tuple[str, ...]:
    if isinstance(callee, Member):
        return frame.machine.member_names(frame.context.module, callee.module)
    if callee.is_from_getattr:
        return (ANY_NAME,)
    return ("forward",) if callee.is_module else ("forward", "__call__", CALLBACK)


def _holds_only_numbers(value: Value) -> bool:
    items = leaves(value) if isinstance(value, Sequence) else [value]
    return {other_type(item) for item in items} == {Other.NUMBER}


def _shows_a_device(arguments: Arguments, callee: Unknown) -> bool:
    given = (callee, *(value for value, _ in placed_leaves(arguments)))
    return any(is_chosen(place_of(one)) for one in given)
