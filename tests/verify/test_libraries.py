"""Training with real libraries is clean, and a planted mismatch is traced to its line.

Set PLACEFIX_LIBRARIES_PYTHON to an interpreter that has torchvision, timm, transformers,
accelerate, lightning and fastai. Without it only torchvision is checked, in the XLA environment.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support.cli import COMMAND

PROGRAMS = sorted((Path(__file__).parent.parent / "fixtures" / "libraries").glob("*.py"))
programs = pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)


def verify(program, *arguments):
    python = os.environ.get("PLACEFIX_LIBRARIES_PYTHON")
    if not python and program.stem == "with_torchvision":
        python = os.environ.get("PLACEFIX_XLA_PYTHON")
    if not python:
        pytest.skip("PLACEFIX_LIBRARIES_PYTHON is not set")
    command = [*COMMAND, "verify", "--python", python, "--output-format", "json", program]
    variables = {**os.environ, "HF_HUB_OFFLINE": "1", "USE_TORCH_XLA": "0"}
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
