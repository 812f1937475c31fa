"""Say why the program ended, from its exception."""

from __future__ import annotations

import sys
import traceback
from pathlib import Path

import torch

from .gpu import Unsupported
from .protocol import Outcome, Position
from .stack import Author, Site, Stack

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


def diagnose(error: BaseException, *, is_simulated: bool) -> tuple[Outcome, str]:
    """A program that needs a real GPU has not failed, unless it claims to be ported."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, Unsupported):  # a worker's comes with its whole traceback
            return Outcome.UNSUPPORTED, str(cause).rpartition("Unsupported: ")[2].strip()
        if is_simulated and (kernel := _kernel_behind(cause)):
            return Outcome.UNSUPPORTED, f"{kernel} cannot be simulated"
        cause = cause.__cause__
    return Outcome.FAILED, headline(error)


def headline(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")


def last_user_line(error: BaseException, stack: Stack) -> Position | None:
    position, entry = None, error.__traceback__
    while entry is not None:
        if stack.author(entry.tb_frame) is Author.USER:
            position = Site(entry.tb_frame.f_code, entry.tb_lasti).position()
        entry = entry.tb_next
    return position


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


def print_traceback(error: BaseException) -> None:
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
    return (
        path.is_relative_to(HERE) or path == Path(torch.overrides.__file__) or "runpy" in path.name
    )
