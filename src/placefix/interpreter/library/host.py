"""Code that works only on the host: numpy and its users, and the lengths of packed sequences."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments, Operand
from placefix.interpreter.contents import keep_on_host, leaves
from placefix.interpreter.facts import HostRead, Need
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import widened
from placefix.interpreter.library import creation, meetings
from placefix.interpreter.places import Symbol, device_roots, has_origins, is_chosen
from placefix.interpreter.proofs import is_tensor
from placefix.interpreter.values import (
    ARRAY,
    NUMBER,
    SOME,
    TRUE,
    Instance,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from placefix.torchapi import ecosystem

AXES = "matplotlib.Axes"  # one, or an array of them


def to_numpy(frame: Frame, receiver: Placed, func: ast.Attribute, arguments: Arguments) -> Value:
    if arguments.get(None, "force") is not TRUE:
        require(frame, Need.NUMPY_METHOD, arguments.node, (receiver, func.value))
        for root in receiver.place if not frame.is_muted and not frame.is_in_model else ():
            if type(root) is Symbol:
                root.needs_host = True
    return ARRAY


def call_library(frame: Frame, name: str, arguments: Arguments) -> Value:
    """A function of numpy, scikit-learn, matplotlib and the like."""
    if name not in ecosystem.NUMPY_LEAVES_ALONE:
        read_arguments(frame, arguments)
    short = name.rpartition(".")[2]
    if not name.startswith("numpy.") or short in ("default_rng", "RandomState"):
        if short in ("subplot", "gca", "axes"):
            return Instance(AXES)
        if short == "subplots":
            return Sequence([Instance("matplotlib.Figure"), Instance(AXES)])
        return Instance(name) if short[0].isupper() or name.startswith("numpy.") else Unknown()
    is_reduced = len(arguments.positional) == 1 and not arguments.keywords
    if name in ecosystem.NUMPY_TO_NUMBER and is_reduced:
        is_elementwise = short in ("sqrt", "log", "exp", "ceil", "floor")
        if not is_elementwise or widened(arguments.positional[0][0]) is NUMBER:
            return NUMBER
        return ARRAY if arguments.get(0) is ARRAY else Unknown()
    if short in ("load", "where", "nonzero", "unique", "meshgrid"):
        return Unknown()
    has_array = any(value is ARRAY or type(value) is Sequence for value, _ in arguments)
    is_drawn = ".random." in name and (
        "size" in arguments.keywords or short in ("rand", "randn") or len(arguments.positional) > 2
    )
    return ARRAY if has_array or is_drawn or name in ecosystem.NUMPY_TO_ARRAY else Unknown()


def read_arguments(frame: Frame, arguments: Arguments) -> None:
    for operand in arguments:
        require(frame, Need.HOST_LIBRARY, arguments.node, operand)


def pack(frame: Frame, name: str, arguments: Arguments) -> Value:
    """The helpers of `torch.nn.utils.rnn`."""
    if name == "pack_padded_sequence" and (lengths := arguments.operand(1, "lengths")):
        require(frame, Need.LENGTHS, arguments.node, lengths)
    data = meetings.tensors_among(arguments.positional[:1])
    packed = meetings.combine(frame, arguments.node, data)
    packed.rank = SOME
    if name != "pad_packed_sequence":
        return packed
    return Sequence([packed, Tensor(creation.in_container(frame, arguments.node), 1)])


def require(frame: Frame, need: Need, reader: ast.expr, operand: Operand) -> None:
    value, node = operand
    keep_on_host(value)
    if node is None:
        return
    if not isinstance(value, Placed) or not is_tensor(value, frame.block):
        frame.run.observations.not_always_tensors.add((frame.run.entry, node))
    if frame.is_muted:
        return
    if any(_is_on_device(frame, leaf, need) for leaf in leaves(value)):
        read = HostRead(need, reader, node, frame.snapshot(), value)
        frame.run.observations.host_reads.append(read)


def _is_on_device(frame: Frame, value: Value, need: Need) -> bool:
    if not isinstance(value, Placed) or has_origins(value.place) or not device_roots(value.place):
        return False
    is_sure = type(value) is Tensor or is_tensor(value, frame.block) or need is Need.NUMPY_METHOD
    is_sure |= type(value) is Unknown and value.has_shape and not value.is_device
    module = frame.receiver
    follows_module = (
        type(module) is Instance
        and module.is_module
        and module.place[:1]
        and module.place[0] in value.place
    )
    return is_sure and (is_chosen(value.place) or bool(follows_module))
