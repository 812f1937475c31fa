"""Libraries that start a program's own function: from the command line, or in other processes."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments, unseen
from placefix.interpreter.contents import leaves
from placefix.interpreter.definitions import Function
from placefix.interpreter.frames import Frame
from placefix.interpreter.overlay import Overlay


def _launch(frame: Frame, _name: str, arguments: Arguments) -> None:
    """Its arguments are unknown, since another process has copies of them."""
    given = (leaf for value, _ in arguments for leaf in leaves(value))
    for function in (one for one in given if isinstance(one, Function) and not one.is_entry_point):
        if frame.checks_a_program and function.closure is None:
            frame.call(function, unseen(arguments.node))


OVERLAY = Overlay(
    {
        "fire.Fire absl.app.run typer.run wandb.agent": _launch,
        "multiprocessing.Process torch.multiprocessing.Process": _launch,
        "torch.multiprocessing.spawn torch.multiprocessing.start_processes": _launch,
        "accelerate.notebook_launcher": _launch,
    }
)
