"""Starts a run and waits for it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import IO, Any

from placefix import simulate
from placefix.simulate.codec import encode
from placefix.simulate.log import Log, Record
from placefix.simulate.protocol import Backend, Comparing, Ending, Job, Outcome
from placefix.source.notebook import Notebook
from placefix.source.read import read_if_possible
from placefix.verify.interpreter import missing_xla
from placefix.verify.program import CannotRun, Program, Version
from placefix.verify.scratch import Scratch, lay_out
from placefix.verify.sources import Sources

LAUNCHER = Path(simulate.__file__).with_name("launch.py")
GRACE_SECONDS, POLL_SECONDS = 2.0, 0.1


class Output(Enum):
    """Where the program's standard output goes."""

    SHOWN = auto()
    TO_STDERR = auto()
    CAPTURED = auto()  # with its standard error; it gets no input either


@dataclass(frozen=True)
class Run:
    record: Record
    ending: Ending
    sources: Sources
    backend: Backend = Backend.GPU
    output: str = ""  # if it was captured
    written: frozenset[Path] = frozenset()  # in a comparison, the files that it wrote

    @property
    def is_complete(self) -> bool:
        return self.ending.outcome in (Outcome.FINISHED, Outcome.STEPS)


def run_program(
    program: Program,
    version: Version | None,
    *,
    backend: Backend = Backend.GPU,
    output: Output = Output.CAPTURED,
    comparing: Comparing | None = None,
    gathers_evidence: bool = False,
    needs_xla: bool = False,
    on_step: Callable[[int], None] | None = None,
) -> Run:
    """Run `version` in a scratch area; with None, run in the real project."""
    with tempfile.TemporaryDirectory(prefix="placefix-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        log, captured = Log(folder / "log"), folder / "output"
        log.path.touch()
        captured.touch()
        try:
            scratch = None if version is None else lay_out(folder / "mirror", program, version)
        except OSError as error:
            raise CannotRun(f"the scratch area cannot be made: {error}") from None
        locate = scratch.path_of if scratch else Path
        script = read_if_possible(locate(program.script)) if program.script else None
        notebook = script if isinstance(script, Notebook) else None
        if notebook:
            (folder / "notebook").write_bytes(notebook.text.encode())
        is_absolute = notebook or Path(program.target).is_absolute()
        job = Job(
            log=str(log.path),
            projects=[str(one) for real in program.projects for one in (real, locate(real))],
            target=str(script.path) if script and is_absolute else program.target,
            arguments=list(program.arguments),
            is_module=program.is_module,
            text=str(folder / "notebook") if notebook else None,
            steps=program.steps,
            gathers_evidence=gathers_evidence,
            backend=backend,
            needs_xla=needs_xla or backend is Backend.XLA,
            comparing=comparing,
        )
        cwd = notebook.path.parent if notebook else locate(Path.cwd())  # as Jupyter does
        given = scratch.files() if scratch and comparing else set()
        with ExitStack() as files:
            streams: dict[str, IO[Any] | int | None] = {}
            if output is Output.CAPTURED:
                file = files.enter_context(captured.open("wb"))
                streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            elif output is Output.TO_STDERR:
                streams = {"stdout": sys.__stderr__}
            child = start(program.python, job, cwd, _variables(job, cwd, scratch), streams)
            was_interrupted = _wait(child, log, on_step)
        left = scratch.files() if scratch and comparing else set()
        real_names = scratch.real_names if scratch else {}
        record, text = log.read(real_names), captured.read_text(errors="replace")
    for mirrored, real in real_names.items():
        text = text.replace(mirrored, real)
    ending = _ending(record.ending, program.python, child.returncode, was_interrupted)
    written = frozenset(path for path, _ in left - given)
    return Run(record, ending, Sources(version.files if version else {}), backend, text, written)


def _variables(job: Job, cwd: Path, scratch: Scratch | None) -> dict[str, str]:
    defaults = {"PJRT_DEVICE": "CPU"} if job.backend is Backend.XLA else {}
    if job.comparing:
        defaults["PYTHONHASHSEED"] = "0"
    own = {**scratch.environment(), "PWD": str(cwd)} if scratch else {}
    return {**defaults, **os.environ, **own}


def start(
    python: Path, job: Job, cwd: Path, variables: dict[str, str], streams: dict[str, Any]
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen([python, LAUNCHER, encode(job)], cwd=cwd, env=variables, **streams)
    except OSError as error:
        raise CannotRun(f"{python} cannot be started: {error.strerror}") from None


def _ending(logged: Ending | None, python: Path, status: int, was_interrupted: bool) -> Ending:
    if was_interrupted and (logged is None or logged.outcome is not Outcome.FINISHED):
        # Libraries answer Ctrl-C in their own ways, such as with an exit status.
        return Ending(Outcome.INTERRUPTED)
    match logged:
        case None:
            raise CannotRun(f"{python} did not start the simulation; is it Python 3.10 or newer?")
        case Ending(Outcome.NO_TORCH, detail):
            raise CannotRun(f"{python}: {detail}; name another interpreter with --python")
        case Ending(Outcome.NO_XLA, torch_version):
            raise CannotRun(missing_xla(python, torch_version))
        case Ending(Outcome.STARTED) if status:
            return Ending(Outcome.FAILED, _cause_of_death(status))
        case Ending(Outcome.STARTED):  # by `os._exit(0)`
            return Ending(Outcome.FINISHED)
    return logged


def _wait(child: subprocess.Popen[bytes], log: Log, on_step: Callable[[int], None] | None) -> bool:
    """Wait for the program, and say whether the user interrupted it."""
    before = signal.signal(signal.SIGTERM, lambda number, frame: child.terminate())
    steps = offset = 0
    try:
        while on_step and child.poll() is None:
            new, offset = log.count_steps(offset)
            on_step(steps := steps + new)
            time.sleep(POLL_SECONDS)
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
