"""Run the user's program as Python would."""

from __future__ import annotations

import ast
import asyncio
import builtins
import linecache
import re
import runpy
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from .protocol import Job


def execute(job: Job) -> None:
    sys.argv = [job.target, *job.arguments]
    if job.is_module:
        sys.path.insert(0, str(Path.cwd()))
        runpy.run_module(job.target, run_name="__main__", alter_sys=True)
        return
    path = Path(job.target).resolve()
    sys.path.insert(0, str(path.parent))
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    if job.text is None:
        main.__file__ = str(path)
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(main))
        return
    with Path(job.text).open(encoding="utf-8") as text:
        _execute_notebook(str(path), text.readlines(), vars(main))


def _execute_notebook(path: str, lines: list[str], names: dict[str, Any]) -> None:
    """The cells run as one program, in which each magic is a call that does nothing."""
    code = "".join(lines)
    names.update(dict.fromkeys(re.findall(r"__magic_\d+__", code), lambda: None))
    names["display"] = lambda *values, **options: print(*values, sep="\n")
    # Tracebacks and TorchScript must read the code, not the JSON.
    linecache.cache[path] = (0, None, lines, path)
    compiled = compile(code, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    if (coroutine := eval(compiled, names)) is not None:
        asyncio.run(coroutine)
