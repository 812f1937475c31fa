"""Attributes that a branch sets: exact for the rest of the branch, and joined after it."""

from __future__ import annotations

import ast

from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame, Stored
from placefix.interpreter.joins import join, or_other
from placefix.interpreter.objects import Batch, Instance, Model, place_of
from placefix.interpreter.origins import origins_in
from placefix.interpreter.places import is_chosen
from placefix.interpreter.proofs import is_within
from placefix.interpreter.values import Constant, Sequence, Unknown, Value
from placefix.semantic.definitions import attributes_used


def store(frame: Frame, owner: Instance, name: str, value: Value) -> Value:
    """What the attribute holds after the branch. Inside it, that is just `value`."""
    old, last = owner.attributes.get(name), value
    # What is unknown does not erase a tensor or an object, but leaves a flag undecided.
    is_replaced = isinstance(old, Unknown) and not isinstance(value, Constant)
    is_replaced &= not (isinstance(value, Model) and is_chosen(place_of(old)))  # only wrapped
    # An empty list adds nothing, and a join would miss what the branch goes on to append.
    is_replaced |= isinstance(old, Sequence) and isinstance(value, Sequence) and not old.members()
    is_replaced |= _moves_its_own_batch(frame, name, old, value)
    before = None if is_replaced else old
    if old and is_replaced and name in owner.always_set:  # as a setting is, and then converted
        last = or_other(value, old)
    if (earlier := latest(frame, owner, name)) and not is_replaced:
        before = earlier.before
        last = value if earlier.at.branch == frame.branch else join(earlier.value, value)
    joined = join(before, last) if before else last
    frame.notes.stored[owner, name] = Stored(value, before, joined, frame.now())
    return joined


def _moves_its_own_batch(frame: Frame, name: str, old: Value | None, new: Value) -> bool:
    """As a prefetcher's `self.batch = move(self.batch)` does, if it has not run out of them."""
    match frame.statement:
        case ast.Assign(value=source) if old and name in attributes_used(source):
            starts = (start for origin in origins_in(old) for start in origin.beginnings())
            is_moved = any(is_chosen(place_of(one)) for one in leaves(new))
            is_moved &= any(type(one) is Batch and one.context is frame.context for one in starts)
            is_in_an_if = not frame.state.forks.keys().isdisjoint(frame.own_branch)
            return is_moved and frame.run.is_program and not is_in_an_if
    return False


def latest(frame: Frame, owner: Instance, name: str) -> Stored | None:
    stored = frame.notes.stored.get((owner, name))
    if stored is None or stored.joined is not owner.attributes.get(name):
        return None
    is_later = stored.at.statement.lineno < frame.statement.lineno  # not on a loop's next pass
    return stored if is_later and is_within(frame.branch, stored.at.branch) else None
