"""The script that `placefix verify` starts in the user's interpreter: `python launch.py JOB`.

It loads this folder as a package of its own, so that placefix need not be installed there and
none of placefix's dependencies hide the user's.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

PACKAGE = "_placefix_simulate"
HERE = Path(__file__).resolve().parent
OLDEST_PYTHON, OLDEST_TORCH = (3, 10), "2.4"


def load(module: str) -> Any:
    if PACKAGE not in sys.modules:
        spec = importlib.util.spec_from_file_location(PACKAGE, HERE / "__init__.py")
        assert spec is not None
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{PACKAGE}.{module}")


def join(description: str) -> None:
    """Record in a process that the program spawned."""
    load("program").start_recording(load("protocol").Job.from_json(description))


def main(description: str) -> None:
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != HERE]
    protocol, process = load("protocol"), os.getpid()
    job = protocol.Job.from_json(description)
    log = protocol.Log(Path(job.log))
    log.add_ending(protocol.Ending(protocol.Outcome.STARTED))
    try:
        if obstacle := _obstacle():
            ending = protocol.Ending(protocol.Outcome.NO_TORCH, obstacle)
        else:
            ending = load("program").run(job)
    except KeyboardInterrupt:
        ending = protocol.Ending(protocol.Outcome.INTERRUPTED)
    if os.getpid() == process:  # not a child that the program forked
        log.add_ending(ending)


def _obstacle() -> str | None:
    if sys.version_info[:2] < OLDEST_PYTHON:
        return "Python {}.{} or newer is needed".format(*OLDEST_PYTHON)
    try:
        import torch
    except (ImportError, OSError) as error:
        missing = getattr(error, "name", None) == "torch"
        return "torch is not installed" if missing else f"torch cannot be imported ({error})"
    if torch.__version__ < OLDEST_TORCH:
        return f"torch {OLDEST_TORCH} or newer is needed, but {torch.__version__} is installed"
    return None


if __name__ == "__main__":
    main(sys.argv[1])
