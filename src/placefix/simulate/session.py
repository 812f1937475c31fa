"""One process of a run: set up what the job asks for, run the program, and log how it ended."""

from __future__ import annotations

import multiprocessing.process
import multiprocessing.spawn
import os
import signal
import threading
from pathlib import Path
from typing import Any, NoReturn

import torch

from . import operands
from .codec import encode
from .events import ThreadFailure
from .failure import diagnose, headline, last_user_line, print_traceback
from .install import install
from .log import Log
from .modules import Modules
from .observe import batch_norm
from .observe.device import Device, SimulatedDevice
from .observe.observer import Observer
from .observe.xla import XlaDevice
from .patching import around
from .program import execute
from .protocol import Backend, Ending, Job, Outcome, Position
from .recorder import Recorder
from .restart import LAUNCHER, follow_exec
from .stack import Stack
from .steps import Steps
from .stopping import Stopped, leave
from .witness import Witness


class Session:
    """`main_process` is the one that placefix started."""

    def __init__(self, job: Job, main_process: int) -> None:
        self.job, self.main_process, self.log = job, main_process, Log(Path(job.log))
        self.has_ended = False
        self.recorder: Recorder | None = None
        self.device: Device
        projects = [Path(folder) for folder in job.projects]
        if job.backend is Backend.XLA:
            self.stack = Stack(projects, platform=[Path(torch.__file__).parent])
            modules = Modules(self.stack)
            self.device = XlaDevice(self.stack, self.log, lambda: self.stop(Outcome.COMPILING))
        else:
            os.environ.setdefault("USE_HUB_KERNELS", "0")  # or transformers fetches CUDA kernels
            os.environ.setdefault("USE_TORCH_XLA", "0")  # or it prefers an installed torch_xla
            gpu = install(projects=projects)
            if job.gathers_evidence:
                operands.install(self.log)
            self.stack, self.device, modules = gpu.stack, SimulatedDevice(gpu), Modules(gpu.stack)
            witness = Witness(gpu, modules) if job.gathers_evidence else None
            gpu.on_violation = self.recorder = Recorder(gpu, modules, self.log, witness)
            if job.needs_xla:
                batch_norm.install(self.device)
        is_observed = job.comparing or job.backend is Backend.XLA
        self.observer = (
            Observer(self.device, modules, self.log, job.comparing) if is_observed else None
        )
        self.steps = Steps(job.steps, lambda: self.stop(Outcome.STEPS), self.observer)
        follow_exec(job, before=self._flush)
        around(multiprocessing.spawn, "get_preparation_data")(self._join_in_child)
        around(multiprocessing.process.BaseProcess, "_bootstrap")(self._run_child)
        around(threading, "excepthook")(self._note_thread_failure)

    def run(self) -> None:
        outcome, detail, position = Outcome.FINISHED, "", None
        try:
            execute(self.job)
        except Stopped as stop:
            stop.arrived = True
        except KeyboardInterrupt:
            outcome = Outcome.INTERRUPTED
        except SystemExit as request:
            if code := request.code:
                outcome, position = Outcome.FAILED, last_user_line(request, self.stack)
                detail = f"exit status {code}" if isinstance(code, int) else str(code)
        except BaseException as error:
            print_traceback(error)
            outcome, detail = diagnose(error, is_simulated=self.job.backend is Backend.GPU)
            position = last_user_line(error, self.stack)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if os.getpid() == self.main_process and not self.has_ended:  # not a forked child
            self._end(outcome, detail, position)

    def stop(self, outcome: Outcome) -> NoReturn:
        if self.has_ended:  # the program caught the exception, and kept it
            leave()
        self._end(outcome)
        if os.getpid() != self.main_process:
            os.kill(self.main_process, signal.SIGTERM)
        elif threading.current_thread() is threading.main_thread():
            raise Stopped
        leave()

    def _end(self, outcome: Outcome, detail: str = "", position: Position | None = None) -> None:
        self.has_ended = True
        self._flush()
        if self.observer and outcome in (Outcome.FINISHED, Outcome.STEPS):
            self.observer.finish()
        self.log.add(Ending(outcome, detail, self.steps.done, self.device.operations, position))

    def _flush(self) -> None:
        if self.recorder:
            self.recorder.flush()
        if self.observer:
            self.observer.flush()

    def _join_in_child(self, original: Any, name: str) -> Any:
        return {**original(name), "simulation": _Joins(self.job, self.main_process)}

    def _run_child(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """A child that trains, as under `torch_xla.launch`, has final weights of its own."""
        inherited = self.steps.done
        status = original(*args, **kwargs)
        if self.observer and self.steps.done > inherited:
            self.observer.finish()
        return status

    def _note_thread_failure(self, original: Any, failure: Any) -> None:
        if not isinstance(error := failure.exc_value, SystemExit):
            self.log.add(ThreadFailure(headline(error), last_user_line(error, self.stack)))
        original(failure)


class _Joins:
    """Unpickled in a spawned process before the user's code is, it starts a session there."""

    def __init__(self, job: Job, main_process: int) -> None:
        self.arguments = encode(job), main_process

    def __reduce__(self) -> Any:
        join = f"runpy.run_path({str(LAUNCHER)!r})['join']{self.arguments!r}"
        return exec, (f"import runpy; {join}", {})
