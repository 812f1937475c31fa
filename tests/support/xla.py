"""Port programs, and run them on the real torch_xla."""

import atexit
import json
import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from placefix.engine import run
from placefix.migrate.targets import all_targets
from placefix.source.discover import discover
from support.fixtures import on_disk
from support.programs import NUMBER

PYTHON_VARIABLE = "PLACEFIX_XLA_PYTHON"


@dataclass(frozen=True)
class XlaRun:
    output: str
    error: str | None
    files: dict[str, bytes]  # the checkpoints and pickles that it wrote
    compiles: int = 0
    executions: int = 0
    transfers: int = 0

    @property
    def numbers(self):
        return [float(word) for word in NUMBER.findall(self.output)]


def migrate(program, target="xla", multi_device=False):
    """The ported program, and the engine's outcome."""
    chosen = all_targets()[target]
    with on_disk(program) as folder:
        found = discover([folder])
        outcome = run.migrate(found.files, chosen.multi_device if multi_device else chosen)
    assert [*found.problems, *outcome.problems] == []
    changed = {c.after.path.relative_to(folder).as_posix(): c.after.text for c in outcome.changes}
    return {**program, **changed}, outcome


def run_on_xla(program, *arguments, **environment):
    server = _server()
    with on_disk(program) as folder:
        request = {"folder": str(folder), "arguments": arguments, "environment": environment}
        print(json.dumps(request), file=server.stdin, flush=True)
        answer = server.stdout.readline()
        assert answer, f"{PYTHON_VARIABLE} could not import torch_xla"
        files = {path.name: path.read_bytes() for path in folder.rglob("*.p[kt]*")}
    return XlaRun(files=files, **json.loads(answer))


@cache
def _server():
    python = os.environ.get(PYTHON_VARIABLE)
    if not python:
        reason = f"{PYTHON_VARIABLE} does not name a Python that has torch_xla"
        has_wheels = sys.platform == "linux" and platform.machine() == "x86_64"
        (pytest.fail if has_wheels and os.environ.get("CI") else pytest.skip)(reason)
    # -P keeps this folder, which has modules named like libraries, off the path.
    command = [python, "-P", str(Path(__file__).with_name("xla_server.py"))]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(server.communicate)
    return server
