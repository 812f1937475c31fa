"""Logs the lines that the program prints, each with the user's line that printed it."""

from __future__ import annotations

import logging
import re
import sys
from contextlib import suppress
from typing import Any

from ..events import Printed
from ..log import Log
from ..patching import around
from ..stack import Stack


def install(stack: Stack, log: Log) -> None:
    unfinished = ""

    def record(line: str) -> None:
        if re.search(r"\d", line) and "\r" not in line:  # a progress bar redraws itself
            log.add(Printed(line, stack.user_line()))

    @around(sys.stdout, "write")
    def write(original: Any, text: str) -> Any:
        nonlocal unfinished
        written = original(text)
        *lines, unfinished = (unfinished + text).split("\n")
        unfinished = "\r" if "\r" in unfinished else unfinished
        for line in lines:
            record(line)
        return written

    @around(logging.Logger, "handle")
    def handle(original: Any, logger: logging.Logger, entry: logging.LogRecord) -> None:
        original(logger, entry)
        with suppress(TypeError, ValueError):  # logging has reported the wrong format
            record(entry.getMessage())
