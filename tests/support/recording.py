"""Record a run as `placefix verify` does, without starting a new interpreter."""

import multiprocessing
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from placefix.simulate.protocol import Job, Log
from support.programs import STAND_INS, in_fresh_process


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
        ending = in_fresh_process(_run, job, folder)
        return replace(Log(log).read(), ending=ending)


def _run(job, folder):
    import torch

    from placefix.simulate.program import run

    os.chdir(folder)
    sys.path += [str(folder.parent / "libraries"), str(STAND_INS)]
    sys.dont_write_bytecode = True
    multiprocessing.set_start_method(None, force=True)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    return run(job)
