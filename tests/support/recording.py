"""Record a run as `placefix verify` does, without starting a new interpreter."""

import tempfile
from pathlib import Path

from placefix.simulate.log import Log
from placefix.simulate.protocol import Job
from support import forked
from support.interpreters import with_libraries_of


def record(folder, steps=None, gathers_evidence=False):
    """Run `main.py` of a folder. What lies beside the folder can be imported, as a library."""
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        log.touch()
        job = Job(
            str(log),
            [str(folder)],
            str(folder / "main.py"),
            [],
            steps=steps,
            gathers_evidence=gathers_evidence,
        )
        sources = [path.read_bytes() for path in sorted(folder.rglob("*.py"))]
        with_libraries_of(sources, forked.record, job, folder)
        return Log(log).read({})
