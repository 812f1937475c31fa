"""Run programs as `placefix verify` does, without starting a new interpreter."""

import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

from placefix.simulate.codec import encode
from placefix.simulate.log import Log
from placefix.simulate.protocol import Backend, Job
from placefix.verify.process import LAUNCHER
from support import forked
from support.interpreters import with_libraries, with_libraries_of, with_torch_xla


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


def start_in_fork(python, job, cwd, variables, streams):
    """Stands in for `placefix.verify.process.start`, and returns once the run has ended."""
    output = streams["stderr"].name if "stderr" in streams else os.devnull
    call = forked.launch, LAUNCHER, encode(job), cwd, variables, output
    if job.backend is Backend.XLA:
        status = with_torch_xla(*call)
    elif job.needs_xla:  # the same release of torch, for the same random numbers
        status = with_libraries(*call)
    else:
        status = with_libraries_of([(cwd / job.target).read_bytes()], *call)
    return SimpleNamespace(returncode=status, poll=lambda: status, wait=lambda: status)
