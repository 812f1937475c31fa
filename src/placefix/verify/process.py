"""Starts the simulated run and waits for it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from placefix import simulate
from placefix.simulate.protocol import Ending, Job, Log, Outcome, Record
from placefix.source.file import SourceFile

LAUNCHER = Path(simulate.__file__).with_name("launch.py")
PROJECT_MARKERS = (".git", "pyproject.toml", "setup.py")
GRACE_SECONDS = 2.0


@dataclass(frozen=True)
class Program:
    target: str  # a path, or the name of a module
    arguments: Sequence[str] = ()
    is_module: bool = False
    notebook: SourceFile | None = None

    @property
    def projects(self) -> list[Path]:
        """The folders that hold the user's own code."""
        here = Path.cwd()
        folder = here if self.is_module else Path(self.target).resolve().parent
        marked = (
            parent
            for parent in (folder, *folder.parents)
            if any((parent / marker).exists() for marker in PROJECT_MARKERS)
        )
        return [here, next(marked, folder)]


def run_simulated(
    program: Program,
    python: Path,
    *,
    steps: int | None = None,
    keep_stdout_clear: bool = False,
    gathers_evidence: bool = False,
) -> Record:
    """The program inherits the standard streams; `keep_stdout_clear` sends its output to stderr."""
    with tempfile.TemporaryDirectory(prefix="placefix-") as scratch:
        log, text = Path(scratch, "log"), Path(scratch, "notebook")
        log.touch()
        notebook = program.notebook
        if notebook:
            text.write_bytes(notebook.text.encode())
        job = Job(
            log=str(log),
            projects=[str(folder) for folder in program.projects],
            target=str(notebook.path) if notebook else program.target,
            arguments=list(program.arguments),
            is_module=program.is_module,
            text=str(text) if notebook else None,
            steps=steps,
            gathers_evidence=gathers_evidence,
        )
        child = subprocess.Popen(
            [python, LAUNCHER, job.to_json()],
            cwd=notebook.path.parent if notebook else None,  # as Jupyter does
            stdout=sys.__stderr__ if keep_stdout_clear else None,
        )
        was_interrupted = _wait(child)
        record = Log(log).read()
    ending = record.ending
    if was_interrupted and (ending is None or ending.outcome is not Outcome.FINISHED):
        # Libraries answer Ctrl-C in their own ways, such as with an exit status.
        ending = Ending(Outcome.INTERRUPTED)
    elif ending and ending.outcome is Outcome.STARTED and child.returncode:
        ending = Ending(Outcome.FAILED, _cause_of_death(child.returncode))
    return replace(record, ending=ending)


def _wait(child: subprocess.Popen[bytes]) -> bool:
    """Wait for the program, and say whether the user interrupted it."""
    before = signal.signal(signal.SIGTERM, lambda number, frame: child.terminate())
    try:
        child.wait()
    except KeyboardInterrupt:
        _stop(child)
        return True
    finally:
        signal.signal(signal.SIGTERM, before)
    return False


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Ctrl-C in a terminal has reached the program too, but a signal sent to placefix has not."""
    try:
        try:
            child.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            if os.name == "posix":
                child.send_signal(signal.SIGINT)
            child.wait()
    except KeyboardInterrupt:
        child.kill()
        child.wait()


def _cause_of_death(status: int) -> str:
    if status < 0:
        return f"killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exit status {status}"
