"""The script that `placefix verify` starts in the user's interpreter: `python launch.py JOB`.

It loads this folder as a package of its own, so that placefix need not be installed there and
none of placefix's dependencies hide the user's.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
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


def join(description: str, main_process: int) -> None:
    """Record in a process that the program spawned."""
    load("session").Session(_job(description), main_process)


def main(description: str) -> None:
    if sys.version_info[:2] < OLDEST_PYTHON:
        return
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != HERE]
    load("scratch.redirect").install()
    protocol, job = load("protocol"), _job(description)
    log = load("log").Log(Path(job.log))
    log.add(protocol.Ending(protocol.Outcome.STARTED))
    try:
        if obstacle := _torch_obstacle():
            log.add(protocol.Ending(protocol.Outcome.NO_TORCH, obstacle))
        elif job.needs_xla and not _has_matching_xla():
            log.add(protocol.Ending(protocol.Outcome.NO_XLA, sys.modules["torch"].__version__))
        else:
            load("session").Session(job, os.getpid()).run()
    except KeyboardInterrupt:
        log.add(protocol.Ending(protocol.Outcome.INTERRUPTED))


def _job(description: str) -> Any:
    return load("codec").decode(load("protocol").Job, json.loads(description))


def _torch_obstacle() -> str | None:
    if importlib.util.find_spec("torch") is None:
        return "torch is not installed"
    try:
        import torch
    except (ImportError, OSError) as error:
        return f"torch cannot be imported ({error})"
    if torch.__version__ < OLDEST_TORCH:
        return f"torch {OLDEST_TORCH} or newer is needed, but {torch.__version__} is installed"
    return None


def _has_matching_xla() -> bool:
    """torch_xla loads only beside the release of torch that it was built for."""
    from importlib.metadata import distributions

    release = sys.modules["torch"].__version__.split(".")[:2]
    return any(one.version.split(".")[:2] == release for one in distributions(name="torch_xla"))


if __name__ == "__main__":
    main(sys.argv[1])
