"""TensorBoard's writers, which take tensors from any device."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance
from placefix.interpreter.operations.unknown import library_object
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import NONE, Unknown, Value
from placefix.overlays.torch.autograd import run_on_example
from placefix.semantic.nodes import method_of
from placefix.torchapi.names import names

_WRITERS = "torch.utils.tensorboard.**.SummaryWriter tensorboardX.**.SummaryWriter"
_ONLY_OF_WRITERS = names("image images scalar scalars histogram audio video", "add_")


def _method(frame: Frame, _writer: Instance, name: str, arguments: Arguments) -> Value | None:
    if name == "add_graph" and len(arguments.positional) == 2:
        run_on_example(frame, name, arguments)
    return NONE if name.startswith("add_") else None


def _unseen_writer(_frame: Frame, arguments: Arguments) -> Value | None:
    """As Lightning's `self.logger.experiment` is."""
    return Unknown() if method_of(arguments.node) in _ONLY_OF_WRITERS else None


OVERLAY = Overlay(
    {_WRITERS: library_object},
    methods={_WRITERS: _method},
    unknown_call=_unseen_writer,
)
