"""Training with real libraries is clean, and a planted mismatch is traced to its line."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support.cli import COMMAND
from support.interpreters import LIBRARY_VARIABLES, xla_python

PROGRAMS = sorted((Path(__file__).parent.parent / "fixtures" / "libraries").glob("*.py"))
programs = pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)


def verify(program, *arguments):
    command = [*COMMAND, "verify", "--python", xla_python(), "--output-format", "json", program]
    variables = {**os.environ, **LIBRARY_VARIABLES}
    return subprocess.run([*command, *arguments], capture_output=True, text=True, env=variables)


@programs
def test_correct_training_is_clean(program):
    done = verify(program)
    assert (json.loads(done.stdout), done.returncode) == ([], 0), done.stderr
    assert "Nothing ran on the simulated GPU" not in done.stderr


@programs
def test_a_planted_mismatch_is_named(program):
    done = verify(program, "--plant")
    lines = program.read_text().splitlines()
    named = {lines[finding["line"] - 1] for finding in json.loads(done.stdout)}
    assert named == {line for line in lines if line.endswith("# planted")}
    assert done.returncode == 1, done.stderr
