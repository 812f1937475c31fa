"""Whether a value is sure to be a tensor at a point, from what the code has done with it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from placefix.interpreter.values import Placed, Tensor, Unknown, Value

if TYPE_CHECKING:
    from placefix.interpreter.frames import Branch


def is_within(block: Branch, outer: Branch | None) -> bool:
    """Whether `outer` runs whenever `block` does."""
    return outer is not None and block[: len(outer)] == outer


def is_tensor(value: Value | None, block: Branch) -> bool:
    """Whether `value` is a tensor on every path through `block`."""
    if type(value) is Tensor:
        return value.certain or value.is_proven_in(block)
    while type(value) is Unknown:
        if value.proofs and value.is_proven_in(block):
            return True
        value = value.basis
    return False


def prove_tensor(value: Value, block: Branch) -> None:
    if isinstance(value, Placed) and not is_tensor(value, block):
        value.proofs += (block,)
        if type(value) is Unknown:
            value.note_array_use()
            if value.same_kind_as is not None:
                prove_tensor(value.same_kind_as, block)


def settled(value: Value, block: Branch) -> Value:
    """Keep what a branch proved about a value beyond the end of that branch."""
    if isinstance(value, Placed) and is_tensor(value, block):
        if type(value) is Tensor and value.certain:
            return value
        return Tensor(value.place, value.rank, getattr(value, "has_graph", False))
    return value


def was_ever_a_tensor(value: Placed | None) -> bool:
    while type(value) is Unknown:
        if value.proofs:
            return True
        value = value.basis
    return value is not None


def has_a_device(value: Placed, block: Branch) -> bool:
    """Whether `.device` works in `block`: it is a tensor, or an array that is one elsewhere."""
    is_array = type(value) is Unknown and not value.is_mixed and is_within(block, value.shaped_in)
    return is_tensor(value, block) or (is_array and was_ever_a_tensor(value))
