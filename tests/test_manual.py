"""The commands of the README and the tutorial run, and print what those pages show."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.cli import COMMAND
from support.interpreters import xla_python

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text("utf-8")
TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text("utf-8")

pytestmark = pytest.mark.slow


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def assert_shows(done, excerpt):
    """`...` in the excerpt stands for any text."""
    rest = done.stdout
    for part in excerpt.split("..."):
        assert part.strip() in rest, f"{part.strip()!r} is missing from:\n{done.stdout}"
        rest = rest[rest.index(part.strip()) + len(part.strip()) :]


def run(line, folder, active_python=sys.executable):
    program, *arguments = shlex.split(line)
    return subprocess.run(
        [*{"placefix": COMMAND, "python": [sys.executable]}[program], *arguments],
        cwd=folder,
        env={**os.environ, "VIRTUAL_ENV": str(Path(active_python).parent.parent)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "examples")


def test_the_first_command_installs_placefix_and_shows_the_repair(examples, monkeypatch):
    clone = examples.parent
    for name in ("scripts", "src"):
        shutil.copytree(ROOT / name, clone / name)
    for name in ("README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, clone)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    done = run(blocks(README, "sh")[0], clone)
    assert_shows(done, blocks(README, "diff")[0])
    assert done.returncode == 0


@pytest.mark.parametrize("line", re.findall(r"^\| `(placefix .*?)`", README, re.MULTILINE))
def test_a_command_of_the_readme_is_understood(line, examples):
    done = run(line, examples, xla_python() if "--on xla" in line else sys.executable)
    assert done.returncode in (0, 1), done.stdout


@pytest.mark.parametrize("walk", TUTORIAL.split("\n## ")[1:], ids=["repair", "port"])
def test_the_tutorial(walk, examples):
    python = xla_python() if "--on xla" in walk else sys.executable
    for block in blocks(walk, "console"):
        line, _, excerpt = block.removeprefix("$ ").partition("\n")
        done = run(line, examples, python)
        assert_shows(done, excerpt)
    assert done.returncode == 0, done.stdout
