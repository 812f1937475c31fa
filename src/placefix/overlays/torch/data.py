"""`torch.utils.data`."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import CallSite, Instance, Loader
from placefix.interpreter.operations.escapes import keep_on_host
from placefix.interpreter.operations.loaders import batch_of
from placefix.interpreter.values import NONE, NUMBER, TRUE, Sequence, Unknown, Value


def loader(frame: Frame, _name: str, arguments: Arguments) -> Loader:
    source, collate = arguments.get(0, "dataset") or Unknown(), arguments.get(None, "collate_fn")
    keep_on_host(source)
    site = CallSite(arguments.call, frame.snapshot())
    pins_memory = arguments.get(None, "pin_memory") is TRUE
    made = Loader(site, source, None if collate is NONE else collate, pins_memory=pins_memory)
    made.stacks = arguments.get(1, "batch_size") is not NONE
    return made


def inherited_method(frame: Frame, own: Instance, name: str, arguments: Arguments) -> Value | None:
    """What a project's subclass of `DataLoader` leaves to its base."""
    if name == "__init__" and not arguments.spread:
        own.contents = base = loader(frame, name, arguments)
        base.escapes = True  # so that nothing is wrapped around a call of `__init__`
        return NONE
    if name == "__next__" and isinstance(own.contents, Loader):
        own.contents.collate = own.attributes.get("collate_fn", own.contents.collate)
        return batch_of(frame, own.contents, arguments.node)
    return None


def batch_sampler(_frame: Frame, _name: str, _arguments: Arguments) -> Value:
    return Sequence(None, Sequence(None, NUMBER, is_list=True))


def subset(_frame: Frame, name: str, arguments: Arguments) -> Value:
    whole = arguments.get(0, "dataset") or Unknown()
    return Sequence(None, whole) if name.endswith("random_split") else whole


def dataset(_frame: Frame, name: str, arguments: Arguments) -> Value:
    made = Instance(name, call_site=CallSite(arguments.call))
    if name.endswith("TensorDataset") and not arguments.spread:
        made.contents = Sequence([value for value, _ in arguments.positional])
    for value, _ in arguments:
        keep_on_host(value)
    return made
