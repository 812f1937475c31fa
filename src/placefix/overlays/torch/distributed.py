"""`torch.distributed`. NCCL works only on tensors that are on the process's GPU."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.observations import Contact
from placefix.interpreter.operations import meetings, unknown
from placefix.interpreter.operations.devices import default_gpu
from placefix.interpreter.origins import origins_of
from placefix.interpreter.values import (
    NONE,
    SOME,
    Placed,
    Tensor,
    Unknown,
    Value,
    constant_of,
    external,
)
from placefix.torchapi.names import names

COLLECTIVES = " ".join(
    names(
        """all_reduce reduce broadcast all_gather all_gather_into_tensor reduce_scatter
        reduce_scatter_tensor all_to_all all_to_all_single gather scatter send recv""",
        "torch.distributed.",
    )
)
# Gloo, too, takes device tensors in these.
_ON_ANY_BACKEND = names("all_reduce broadcast all_gather", "torch.distributed.")
_OPTIONS = names("group op src async_op")


def init_process_group(frame: Frame, _name: str, arguments: Arguments) -> Value:
    backend = arguments.get(0, "backend")
    if constant_of(backend) == "nccl" or backend is external("torch.distributed.Backend.NCCL"):
        frame.state.collective_place = default_gpu(frame, is_hard_coded=False)
    return NONE


def collective(frame: Frame, name: str, arguments: Arguments) -> Value:
    if not (place := frame.state.collective_place) or "group" in arguments.keywords:
        if name in _ON_ANY_BACKEND:
            _suspect_nccl(frame, arguments)
        return unknown.call(frame, arguments)
    operands = [(Tensor(place, SOME), None), *meetings.tensors_among(arguments)]
    for operand in operands[1:]:  # it writes to them, so a moved copy would not do
        meetings.combine(frame, arguments.node, [operand, operands[0]], in_place=True)
    return Unknown()


def _suspect_nccl(frame: Frame, arguments: Arguments) -> None:
    """A library does not know the backend, so what it says of a tensor belongs with that tensor."""
    given = [
        *arguments.positional,
        *(o for k, o in arguments.keywords.items() if k not in _OPTIONS),
    ]
    places = {
        leaf.place for value, _ in given for leaf in leaves(value) if isinstance(leaf, Placed)
    }
    if len(places) != 1 or arguments.spread:
        return  # under Gloo, moving one of them would leave the others behind
    for stray in meetings.placed_leaves(given):
        for origin in origins_of(stray[0].place):
            if described := meetings.related_tensor(origin, frame.branch):
                origin.belongs_with = origin.belongs_with or described
                meetings.record(frame, Contact.HANDOFF, arguments.node, stray, (described, None))
