"""Run a program on the CPU, the simulated GPU or real CUDA."""

import math
import tempfile
from functools import cache
from pathlib import Path

import pytest

from support import forked
from support.forked import Backend
from support.interpreters import in_fresh_process, with_libraries_of

__all__ = [
    "Backend",
    "assert_same_numbers",
    "in_fresh_process",
    "require_cuda",
    "run_program",
    "write_files",
]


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
    return _run_once(frozenset(files.items()), backend)


@cache
def _run_once(items, backend):
    sources = [text for name, text in sorted(items) if name.endswith(".py")]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        write_files(folder, dict(items))
        return with_libraries_of(sources, forked.run_on, backend, folder)


@cache
def has_cuda():
    return in_fresh_process(forked.cuda_is_available)


def require_cuda():
    if not has_cuda():
        pytest.skip("needs a CUDA GPU")
