"""Finds the user's Python, and says what it lacks."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

NEWEST_XLA = 2, 9


def named_interpreter(name: str) -> Path | None:
    """A command, a path, or the folder of an environment."""
    if Path(name).is_dir():
        return _interpreter_in(Path(name))
    found = shutil.which(name)
    return Path(found).absolute() if found else None  # a venv's is a link, and must stay one


def active_interpreter() -> Path:
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if (folder := os.environ.get(variable)) and (found := _interpreter_in(Path(folder))):
            return found
    on_path = named_interpreter("python") or named_interpreter("python3")
    if on_path and ((on_path.parent.parent / "pyvenv.cfg").exists() or not find_spec("torch")):
        return on_path
    return Path(sys.executable)


def _interpreter_in(environment: Path) -> Path | None:
    names = ("bin/python", "Scripts/python.exe", "python.exe")
    found = (environment.absolute() / name for name in names)
    return next(filter(Path.is_file, found), None)


def missing_xla(python: Path, torch_version: str) -> str:
    release = tuple(map(int, torch_version.split(".")[:2]))
    pin = "{}.{}.*".format(*min(release, NEWEST_XLA))
    lack = f"{python} has no torch_xla that matches its torch {torch_version}."
    if release <= NEWEST_XLA:
        command = shlex.join([str(python), "-m", "pip", "install", f"torch_xla=={pin}"])
        return f"{lack} Install it with: {command}"
    return (
        f"{lack} The newest one known needs torch {pin[:-2]}, so make another environment and "
        f"pass --python .venv-xla: python -m venv .venv-xla && "
        f".venv-xla/bin/pip install 'torch=={pin}' 'torch_xla=={pin}'"
    )
