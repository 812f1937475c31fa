"""End the program early, even if it catches every exception."""

from __future__ import annotations

import multiprocessing
import os
import sys
from contextlib import suppress
from typing import NoReturn


class Stopped(BaseException):
    """Unwinds the program, so that its `finally` blocks run.

    A bare `except:` drops the exception before it has `arrived`, and that ends the process.
    """

    arrived = False

    def __del__(self) -> None:
        if not self.arrived:
            leave()


def leave() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    for child in multiprocessing.active_children():
        child.kill()
    os._exit(0)
