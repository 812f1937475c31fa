"""argparse. An option that is declared is there to be read, before the program first reads it."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance
from placefix.interpreter.operations import parts
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import Unknown, Value, constant_of, external

_PARSER = "argparse.ArgumentParser"
_OF_THE_SAME_OPTIONS = ("add_argument_group", "add_mutually_exclusive_group")


def _method(frame: Frame, parser: Instance, name: str, arguments: Arguments) -> Value | None:
    if name == "add_argument" and _declares_the_device(arguments) and frame.is_unconditional:
        parser.always_set.add("device")
    if name == "parse_args":
        options = Unknown(is_options=True)
        if "device" in parser.always_set:
            parts.part_of(frame, options, ".device")
        return options
    return parser if name in _OF_THE_SAME_OPTIONS else None


def _declares_the_device(arguments: Arguments) -> bool:
    flags = [constant_of(value) for value, _ in arguments.positional]
    long_flags = [flag for flag in flags if str(flag).startswith("--")]
    has_default = arguments.get(None, "default") is not external("argparse.SUPPRESS")
    return long_flags[:1] == ["--device"] and "dest" not in arguments.keywords and has_default


OVERLAY = Overlay({_PARSER: lambda *_: Instance(_PARSER)}, methods={_PARSER: _method})
