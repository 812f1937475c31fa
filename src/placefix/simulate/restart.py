"""Follow a program that replaces its own process, as one does to set an environment variable."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from .codec import encode
from .gpu import Unsupported
from .patching import around
from .protocol import Job

LAUNCHER = Path(__file__).with_name("launch.py")
PYTHON = re.compile(r"python[\d.]*(\.exe)?")
TAKE_A_VALUE = ("-W", "-X")


def follow_exec(job: Job, before: Callable[[], None]) -> None:
    """The other `os.exec*` functions call these two."""

    def restart(original: Any, path: Any, argv: Sequence[Any], *environment: Any) -> Any:
        program = Path(os.fsdecode(path))
        if not os.access(program, os.X_OK):  # `execvp` is still searching
            return original(path, argv, *environment)
        first, *words = map(os.fsdecode, argv)
        options = _interpreter_options(words)
        is_module = words[len(options) :][:1] == ["-m"]
        command = words[len(options) + is_module :]
        is_python = program == Path(sys.executable) or PYTHON.fullmatch(program.name)
        if not is_python or not command or command[0].startswith("-"):
            raise Unsupported(
                f"the program replaces itself with `{' '.join([program.name, *words])}`, "
                "which cannot be simulated"
            )
        before()
        target, *arguments = command
        then = replace(job, target=target, arguments=arguments, is_module=is_module, text=None)
        return original(path, [first, *options, str(LAUNCHER), encode(then)], *environment)

    around(os, "execv")(restart)
    around(os, "execve")(restart)


def _interpreter_options(words: list[str]) -> list[str]:
    def is_option(index: int) -> bool:
        is_value = index > 0 and words[index - 1] in TAKE_A_VALUE
        return is_value or (words[index].startswith("-") and words[index] not in ("-m", "-c", "-"))

    return [words[index] for index in takewhile(is_option, range(len(words)))]
