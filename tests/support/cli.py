"""A small broken program, and ways to run the command line on it."""

import json
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from placefix.cli.app import app

BROKEN = """\
import torch


def pad(x: torch.Tensor):
    filler = torch.zeros(3)
    return torch.cat([x, filler])
"""
COMMAND = [sys.executable, "-m", "placefix"]


def repaired(source):
    return source.replace("zeros(3)", "zeros(3, device=x.device)")


def placefix(*arguments, stdin=None, **environment):
    environment = {"NO_COLOR": None, "FORCE_COLOR": None, **environment}
    return CliRunner().invoke(
        app, arguments, stdin, environment, catch_exceptions=False, prog_name="placefix"
    )


def create(name, content=BROKEN):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def notebook(*sources):
    cells = [{"cell_type": "code", "source": source.splitlines(True)} for source in sources]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=1)


def cells_of(path):
    return ["".join(cell["source"]) for cell in json.loads(path.read_text())["cells"]]


def git(*arguments, stdin=None):
    subprocess.run(["git", "-c", "core.autocrlf=false", *arguments], input=stdin, check=True)
