"""A whole training with real libraries has no mismatch but the one that was planted in it."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support.cli import COMMAND
from support.interpreters import LIBRARY_VARIABLES, xla_python

PROGRAMS = sorted((Path(__file__).parent.parent / "fixtures" / "libraries").glob("*.py"))


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_only_the_planted_mismatch_is_named(program):
    command = [*COMMAND, "verify", "--python", xla_python(), "--output-format", "json", program]
    variables = {**os.environ, **LIBRARY_VARIABLES}
    done = subprocess.run(command, capture_output=True, text=True, env=variables)
    lines = program.read_text().splitlines()
    named = {lines[finding["line"] - 1] for finding in json.loads(done.stdout)}
    assert named == {line for line in lines if line.endswith("# planted")}, done.stderr
    assert done.returncode == 1, done.stderr  # 2 if the program did not reach its end
