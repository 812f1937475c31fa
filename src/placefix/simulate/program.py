"""Run the user's program as Python would, and say how it ended."""

from __future__ import annotations

import ast
import asyncio
import builtins
import linecache
import multiprocessing.spawn
import os
import re
import runpy
import signal
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from .gpu import Gpu, Unsupported
from .install import install
from .patching import around
from .protocol import Ending, Job, Log, Outcome, Position
from .recorder import Recorder
from .stack import Author, Stack
from .steps import EnoughSteps, Steps
from .witness import Witness

HERE = Path(__file__).parent
KERNEL_PACKAGES = {
    "triton": "a Triton kernel",
    "cupy": "CuPy",
    "pycuda": "PyCUDA",
    "numba.cuda": "a Numba CUDA kernel",
    "torch.utils.cpp_extension": "a custom CUDA kernel",
}
# What a compiled extension says when it is handed the CPU tensor behind a simulated one.
KERNEL_COMPLAINTS = ("must be a cuda tensor", "must be on cuda", "is_cuda()", "'cpu' backend")


def start_recording(job: Job) -> tuple[Gpu, Recorder]:
    os.environ.setdefault("USE_HUB_KERNELS", "0")  # or transformers fetches CUDA kernels
    gpu = install(projects=map(Path, job.projects))
    gpu.witness = Witness(gpu) if job.gathers_evidence else None
    gpu.on_violation = recorder = Recorder(gpu, Log(Path(job.log)))

    @around(multiprocessing.spawn, "get_preparation_data")
    def simulate_in_child(original: Any, name: str) -> Any:
        return {**original(name), "simulation": _StartsRecording(job)}

    return gpu, recorder


class _StartsRecording:
    """Unpickled in a spawned process before the user's code is, it starts the simulation."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __reduce__(self) -> Any:
        launch = f"runpy.run_path({str(HERE / 'launch.py')!r})['join']({self.job.to_json()!r})"
        return exec, (f"import runpy; {launch}", {})


def run(job: Job) -> Ending:
    gpu, recorder = start_recording(job)
    steps = Steps(job.steps)
    outcome, detail, position = Outcome.FINISHED, "", None
    try:
        _execute(job)
    except EnoughSteps:
        outcome = Outcome.STEPS
    except KeyboardInterrupt:
        outcome = Outcome.INTERRUPTED
    except SystemExit as request:
        if request.code:
            outcome, detail = Outcome.FAILED, _exit_detail(request.code)
    except BaseException as error:
        outcome, detail = _failure(error)
        position = _last_user_line(error, gpu.stack)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        recorder.flush()
    return Ending(outcome, detail, steps.done, gpu.operations, position)


def _execute(job: Job) -> None:
    sys.argv = [job.target, *job.arguments]
    if job.is_module:
        sys.path.insert(0, str(Path.cwd()))
        runpy.run_module(job.target, run_name="__main__", alter_sys=True)
        return
    path = Path(job.target).resolve()
    sys.path.insert(0, str(path.parent))
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    if job.text is None:
        main.__file__ = str(path)
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(main))
        return
    with Path(job.text).open(encoding="utf-8") as text:
        _execute_notebook(str(path), text.readlines(), vars(main))


def _execute_notebook(path: str, lines: list[str], names: dict[str, Any]) -> None:
    """The cells run as one program, in which each magic is a call that does nothing."""
    code = "".join(lines)
    names.update(dict.fromkeys(re.findall(r"__magic_\d+__", code), lambda: None))
    names["display"] = lambda *values, **options: print(*values, sep="\n")
    # Tracebacks and TorchScript must read the code, not the JSON.
    linecache.cache[path] = (0, None, lines, path)
    compiled = compile(code, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    if (coroutine := eval(compiled, names)) is not None:
        asyncio.run(coroutine)


def _exit_detail(code: object) -> str:
    return f"exit status {code}" if isinstance(code, int) else str(code)


def _failure(error: BaseException) -> tuple[Outcome, str]:
    _print_traceback(error)
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, Unsupported):  # a worker's comes with its whole traceback
            return Outcome.UNSUPPORTED, str(cause).rpartition("Unsupported: ")[2].strip()
        if kernel := _kernel_behind(cause):
            return Outcome.UNSUPPORTED, f"{kernel} cannot be simulated"
        cause = cause.__cause__
    headline = str(error).strip().partition("\n")[0]
    return Outcome.FAILED, f"{type(error).__name__}: {headline}".removesuffix(": ")


def _last_user_line(error: BaseException, stack: Stack) -> Position | None:
    walk = traceback.walk_tb(error.__traceback__)
    lines = [(frame, line) for frame, line in walk if stack.author(frame) is Author.USER]
    return Position(lines[-1][0].f_code.co_filename, lines[-1][1]) if lines else None


def _kernel_behind(error: BaseException) -> str | None:
    walk = traceback.walk_tb(error.__traceback__)
    modules = [frame.f_globals.get("__name__") or "" for frame, _ in walk]
    if isinstance(error, ImportError):
        modules.append(error.name or "")
    for package, kernel in KERNEL_PACKAGES.items():
        if any(f"{module}.".startswith(f"{package}.") for module in modules):
            return kernel
    complains = any(words in str(error).lower() for words in KERNEL_COMPLAINTS)
    return "a custom CUDA kernel" if complains and isinstance(error, RuntimeError) else None


def _print_traceback(error: BaseException) -> None:
    """As Python would print it, had there been no simulator."""
    report = traceback.TracebackException.from_exception(error)
    part: traceback.TracebackException | None = report
    while part is not None:
        part.stack[:] = [frame for frame in part.stack if not _is_ours(frame)]
        part = part.__cause__ or part.__context__
    sys.stdout.flush()
    sys.stderr.writelines(report.format())


def _is_ours(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename)
    return path.parent == HERE or path == Path(torch.overrides.__file__) or "runpy" in path.name
