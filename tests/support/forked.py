"""What runs in a fork server's children. It may import only what the XLA environment has."""

import os
import random
import re
import runpy
import signal
import sys
import tempfile
import traceback
from dataclasses import dataclass
from enum import Enum

from support.fork_server import SECONDS

NUMBER = re.compile(r"(?<![\w.])-?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan\b|inf\b)")
# What a printed tensor says about its device or its history is not part of the result.
DECORATION = re.compile(r",\s*(device='[^']*'|grad_fn=<\w+>)|\b(cuda|xpu):\d+")


class Backend(Enum):
    CPU = "no accelerator"
    SIMULATED = "the simulated GPU"
    LENIENT = "the simulated GPU, computing across devices"
    OTHER_ACCELERATOR = "a simulated accelerator that is not CUDA"
    CUDA = "real CUDA"


@dataclass(frozen=True)
class Run:
    output: str
    error: str | None  # the traceback
    broke_device_rule: bool
    device_operations: int

    @property
    def numbers(self):
        return [float(word) for word in NUMBER.findall(DECORATION.sub("", self.output))]


@dataclass(frozen=True)
class XlaRun:
    output: str
    error: str | None
    files: dict[str, bytes]  # the checkpoints and pickles that it wrote
    compiles: int
    executions: int
    transfers: int

    @property
    def numbers(self):
        return [float(word) for word in NUMBER.findall(self.output)]


def cuda_is_available():
    import torch

    return torch.cuda.is_available()


def run_on(backend, folder):
    import torch

    from placefix.simulate.install import install

    _enter(folder)
    violations, gpu = [], None

    def strict(violation):
        violations.append(violation)
        raise violation.error

    if backend is Backend.CPU:
        torch.cuda.is_available = torch.backends.mps.is_available = lambda: False
        torch.cuda.device_count = torch.mps.device_count = lambda: 0
    elif backend is not Backend.CUDA:
        device_type = "xpu" if backend is Backend.OTHER_ACCELERATOR else "cuda"
        gpu = install(device_type, violations.append if backend is Backend.LENIENT else strict)
    output, error = _run_main(folder)
    return Run(output, error, bool(violations), gpu.operations if gpu else 0)


def run_on_xla(folder, arguments, environment):
    import torch_xla.core.xla_model as xm
    from torch_xla.debug import metrics

    def samples(name):
        return (metrics.metric_data(name) or (0,))[0]

    os.environ.update(environment)
    _enter(folder)
    output, error = _run_main(folder, arguments, finish=xm.wait_device_ops)
    return XlaRun(
        output,
        error,
        files={path.name: path.read_bytes() for path in folder.rglob("*.p[kt]*")},
        compiles=metrics.counter_value("UncachedCompile") or 0,
        executions=samples("ExecuteTime"),
        transfers=samples("TransferFromDeviceTime"),
    )


def record(job, folder):
    from placefix.simulate.session import Session

    _enter(folder)
    sys.path.append(str(folder.parent / "libraries"))
    sys.dont_write_bytecode = True  # the test may rewrite these files and run them again
    Session(job, os.getpid()).run()


def launch(launcher, job, folder, variables, output):
    """As `python launch.py JOB`. It forks once more, since a run may end its process."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        signal.alarm(SECONDS)
        os.chdir(folder)
        os.environ.update(variables)
        file = os.open(output, os.O_WRONLY | os.O_APPEND)
        os.dup2(file, 1)
        os.dup2(file, 2)
        runpy.run_path(str(launcher))["main"](job)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    sys.stdout.flush()
    os._exit(0)


def _enter(folder):
    import numpy as np
    import torch

    os.chdir(folder)
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)


def _run_main(folder, arguments=(), finish=lambda: None):
    """What `main.py` printed, and its traceback if it failed."""
    sys.path.insert(0, str(folder))
    sys.argv, error = ["main.py", *arguments], None
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        os.dup2(output.fileno(), 1)  # by descriptor, to catch launched processes too
        try:
            runpy.run_path(str(folder / "main.py"), run_name="__main__")
            finish()
        except BaseException as failure:
            if not isinstance(failure, SystemExit) or failure.code:
                error = traceback.format_exc()
        sys.stdout.flush()
        output.seek(0)
        return output.read(), error
