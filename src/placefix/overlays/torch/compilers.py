"""TorchScript and `torch.fx`, which take less of Python than a plain call does."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.clues import ANY_NAME, Clue, Deed
from placefix.interpreter.definitions import Class, Function
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance, models_in
from placefix.interpreter.operations import unknown
from placefix.interpreter.operations.handling import note_use_of_buffers
from placefix.interpreter.values import Unknown, Value


def script(frame: Frame, _name: str, arguments: Arguments) -> Value:
    compiled = arguments.get(0, "obj") or Unknown()
    _note(frame, Deed.SCRIPTS, compiled)
    for model in models_in(compiled):  # it saves even the buffers that are not persistent
        note_use_of_buffers(model)
    if isinstance(compiled, Unknown) and frame.run.is_program:
        frame.observations.clues.add(Clue(Deed.MINDS_BUFFERS))
    return compiled


def symbolic_trace(frame: Frame, name: str, arguments: Arguments) -> Value:
    _note(frame, Deed.TRACES, arguments.get(0, "root", "model") or Unknown())
    return unknown.leave_models(frame, name, arguments)


def tracer_method(frame: Frame, _tracer: Instance, name: str, arguments: Arguments) -> Value | None:
    return symbolic_trace(frame, name, arguments) if name == "trace" else None


def _note(frame: Frame, deed: Deed, compiled: Value) -> None:
    members = (member for model in models_in(compiled) for member in model.family())
    classes = [compiled] if isinstance(compiled, Class) else [one.cls for one in members]
    names = [base.node.name for cls in classes if cls for base in cls.lineage]
    if isinstance(compiled, Function):
        names.append(compiled.name)
    elif isinstance(compiled, Unknown) and frame.run.is_program:
        names.append(ANY_NAME)
    frame.observations.clues.update(Clue(deed, name) for name in ("", *names))
