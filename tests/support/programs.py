"""Run a program on the CPU, the simulated GPU or real CUDA. torch is imported once."""

import math
import multiprocessing
import os
import re
import runpy
import sys
import tempfile
import traceback
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path

import pytest

SECONDS = 120
STAND_INS = Path(__file__).parent / "stand_ins"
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
    broke_device_rule: bool = False
    device_operations: int = 0

    @property
    def numbers(self):
        return [float(word) for word in NUMBER.findall(DECORATION.sub("", self.output))]


def assert_same_numbers(run, expected, tolerance=1e-5):
    assert expected.numbers, "the program prints no numbers"
    assert not any(map(math.isnan, expected.numbers)), "the program prints nan"
    assert run.numbers == pytest.approx(expected.numbers, rel=tolerance, abs=tolerance)


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def run_program(files, backend):
    """Run `main.py` of `files`, a mapping from relative path to text, in a scratch folder."""
    with tempfile.TemporaryDirectory() as scratch:
        write_files(Path(scratch, "project"), files)
        return in_fresh_process(_run, Path(scratch), backend)


def in_fresh_process(function, *args):
    receiver, sender = _server().Pipe(duplex=False)
    process = _server().Process(target=_answer, args=(sender, function, args))
    process.start()
    sender.close()
    try:
        assert receiver.poll(SECONDS), "the program did not end"
        return receiver.recv()
    finally:
        process.kill()
        process.join()


@cache
def has_cuda():
    return in_fresh_process(_cuda_is_available)


def require_cuda():
    if not has_cuda():
        pytest.skip("needs a CUDA GPU")


@cache
def _server():
    # A server of its own: forking a process that has already computed can hang in OpenMP.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["pytest", "numpy", "torch", "torch._dynamo", "placefix.simulate.program"]
    )
    return context


def _answer(sender, function, args):
    sender.send(function(*args))


def _cuda_is_available():
    import torch

    return torch.cuda.is_available()


def _run(scratch, backend):
    import torch

    from placefix.simulate.install import install

    os.chdir(scratch / "project")
    sys.path.insert(0, str(Path.cwd()))
    sys.path.append(str(STAND_INS))
    sys.argv, sys.dont_write_bytecode = ["main.py"], True
    sys.stdout = (scratch / "output").open("w", encoding="utf-8")
    multiprocessing.set_start_method(None, force=True)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    violations, gpu, error = [], None, None

    def strict(violation):
        violations.append(violation)
        raise violation.error

    if backend is Backend.CPU:
        torch.cuda.is_available = torch.backends.mps.is_available = lambda: False
        torch.cuda.device_count = torch.mps.device_count = lambda: 0
    elif backend is not Backend.CUDA:
        device_type = "xpu" if backend is Backend.OTHER_ACCELERATOR else "cuda"
        gpu = install(device_type, violations.append if backend is Backend.LENIENT else strict)
    try:
        runpy.run_path("main.py", run_name="__main__")
    except BaseException as failure:
        if not isinstance(failure, SystemExit) or failure.code:
            error = traceback.format_exc()
    sys.stdout.flush()
    output = (scratch / "output").read_text(encoding="utf-8")
    return Run(output, error, bool(violations), gpu.operations if gpu else 0)
