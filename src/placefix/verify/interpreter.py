"""Finds the user's Python."""

from __future__ import annotations

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path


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
