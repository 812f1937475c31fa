"""Holds back the signals that would end the process in the middle of a write."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

_ENDING = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


@contextmanager
def signals_deferred() -> Iterator[Sequence[int]]:
    """Yield the signals received so far. They take their usual effect when the block ends."""
    received: list[int] = []
    try:
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():  # no other may set a handler
                for number in _ENDING:
                    if (usual := signal.getsignal(number)) not in (None, signal.SIG_IGN):
                        handlers.callback(signal.signal, number, usual)
                        signal.signal(number, lambda arrived, _: received.append(arrived))
            yield received
    finally:
        for arrived in received:
            signal.raise_signal(arrived)
