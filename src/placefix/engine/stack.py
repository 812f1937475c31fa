"""Gives Python's frames one long stretch of memory.

CPython keeps them in chunks of 16 kB, and maps and unmaps a chunk each time that the depth of the
calls crosses its edge. A recursive walk does that hundreds of thousands of times. A chunk that is
made for one very large frame is rounded up to twice its size, and the calls below fill the rest.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

_SLOTS = 1 << 17  # a megabyte, which is never touched


def on_a_long_stack(work: Callable[[], Result]) -> Result:
    return work()


on_a_long_stack.__code__ = on_a_long_stack.__code__.replace(co_stacksize=_SLOTS)
