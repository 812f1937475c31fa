"""Triton, whose kernels read and write their tensors in the memory of the GPU."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.definitions import KERNEL_LAUNCH
from placefix.interpreter.frames import Frame
from placefix.interpreter.observations import Contact
from placefix.interpreter.operations import meetings
from placefix.interpreter.operations.escapes import note_tensor_use, note_write
from placefix.interpreter.origins import Factory, beginnings_of
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.places import Place, is_off_host
from placefix.interpreter.proofs import is_tensor, prove_tensor
from placefix.interpreter.values import NONE, Value, has_shape


def _launch(frame: Frame, _name: str, arguments: Arguments) -> Value:
    """Any argument may be an output, so a copy in the call would lose the result."""
    given = meetings.placed_leaves(arguments)
    for value, _ in given:
        note_tensor_use(value)
        note_write(value)
        if has_shape(value) and value.alternative is None:  # a kernel takes no arrays
            prove_tensor(value, frame.branch)
    tensors = (value for value, _ in given if is_tensor(value, frame.branch))
    if other := next((one for one in tensors if is_off_host(one.place)), None):
        for stray in (one for one in given if _is_out_of_reach(one[0].place)):
            meetings.record(frame, Contact.TARGET, arguments.node, stray, (other, None))
    return NONE


def _is_out_of_reach(place: Place) -> bool:
    """A kernel can use pinned memory, which only a plain factory is sure not to give."""
    return {type(one) for one in beginnings_of(place)} == {Factory}


OVERLAY = Overlay({KERNEL_LAUNCH: _launch})
