"""Send this process's file operations to the mirror that the environment names."""

from __future__ import annotations

import builtins
import io
import json
import os
import pathlib
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from typing import Any

from ..patching import around, when_imported
from .mirror import Mirror, is_within

VARIABLE = "PLACEFIX_SCRATCH"
LARGEST_COMMAND_OPERAND = 2**30  # a larger file that a command names is taken to be its input


class Access(Enum):
    READ = auto()
    LIST = auto()
    ENTRY = auto()  # it is created, renamed or deleted
    UPDATE = auto()
    OVERWRITE = auto()


# The parameters that are paths, in the order of their positions.
OS_FUNCTIONS = {
    **{name: {"path": Access.READ} for name in ("access", "listdir", "readlink")},
    **{name: {"path": Access.ENTRY} for name in ("mkdir", "rmdir", "remove", "unlink")},
    **{name: {"path": Access.UPDATE} for name in ("chmod", "utime", "truncate", "chdir")},
    **{name: {"src": Access.ENTRY, "dst": Access.ENTRY} for name in ("rename", "replace")},
    "link": {"src": Access.UPDATE, "dst": Access.ENTRY},
    "symlink": {"src": Access.READ, "dst": Access.ENTRY},
    "scandir": {"path": Access.LIST},
}
# Libraries that open files in native code: the module, the function, and its path parameter.
NATIVE_WRITERS = (
    ("safetensors.torch", "save_file", 1, "filename"),
    ("safetensors.numpy", "save_file", 1, "filename"),
    ("cv2", "imwrite", 0, "filename"),
    ("sqlite3", "connect", 0, "database"),
    ("pyarrow.parquet", "write_table", 1, "where"),
)


class Redirect(threading.local):
    """`folders` maps the real folders that the program must not touch to their mirrors."""

    def __init__(self, root: str, folders: dict[str, str]) -> None:
        self.mirror, self.folders, self.is_paused = Mirror(root), folders, False

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.is_paused = True
        try:
            yield
        finally:
            self.is_paused = False

    def path(self, given: Any, access: Access) -> Any:
        """The path to use in place of `given`, made ready for the access."""
        if self.is_paused or not isinstance(given, (str, bytes, os.PathLike)) or given == "":
            return given
        with self.paused():
            absolute = os.path.abspath(os.fsdecode(given))
            path = self._mirrored(absolute, access)
            if not is_within(path, self.mirror.root):
                return given
            if access is Access.LIST:
                self.mirror.expand_children(path)
            elif access is Access.ENTRY:
                self.mirror.own_parents(path)
            elif access is not Access.READ:
                self.mirror.own(path, keeps_content=access is Access.UPDATE)
        if path == absolute:
            return given
        return os.fsencode(path) if isinstance(given, bytes) else path

    def _mirrored(self, path: str, access: Access) -> str:
        if is_within(path, self.mirror.root) or self._is_installed(path):
            return path
        if access is Access.ENTRY:  # a link from outside may lead into the project
            path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        elif access in (Access.UPDATE, Access.OVERWRITE):
            path = os.path.realpath(path)
        for real, mirrored in self.folders.items():
            if is_within(path, real) and not is_within(path, self.mirror.root):
                return mirrored + path[len(real) :]
        return path

    def _is_installed(self, path: str) -> bool:
        """Whether it belongs to placefix's own files, or to an environment inside the project."""
        return any(is_within(path, folder) for folder in _exempt(self.mirror.root, *self.folders))

    def command(self, word: Any) -> Any:
        """Another program follows links, so each file that its command names becomes a copy."""
        if not isinstance(word, (str, os.PathLike)) or self._is_installed(os.fspath(word)):
            return word

        def mirrored(match: re.Match[str]) -> str:
            path: str = self.path(match[0], Access.ENTRY)
            with suppress(OSError):
                if os.path.isfile(path) and os.path.getsize(path) <= LARGEST_COMMAND_OPERAND:
                    self.path(path, Access.UPDATE)
            return path

        return re.sub(r"[^\s<>;&|=\"']+", mirrored, os.fspath(word))


@cache
def _exempt(root: str, *projects: str) -> list[str]:
    own = (os.path.dirname(root), os.path.dirname(os.path.dirname(__file__)), sys.prefix)
    return [one for one in own if not any(is_within(project, one) for project in projects)]


@cache
def install() -> None:
    if VARIABLE not in os.environ:
        return
    redirect = Redirect(**json.loads(os.environ[VARIABLE]))
    _install_os(redirect)
    _install_open(redirect)
    _install_commands(redirect)
    _install_libraries(redirect)
    # An editable install or PYTHONPATH would import the real project.
    sys.path[:] = [redirect.path(entry, Access.READ) for entry in sys.path]
    _patch(redirect, SourceFileLoader, "__init__", 2, "path", Access.READ)
    if sys.version_info < (3, 11):  # noqa: UP036 (its pathlib keeps the functions that it found)
        accessor = vars(pathlib)["_NormalAccessor"]
        for name in vars(accessor).keys() & {*OS_FUNCTIONS, "stat", "open"}:
            setattr(accessor, name, staticmethod(vars(io if name == "open" else os)[name]))


def _patch(
    redirect: Redirect,
    owner: Any,
    name: str,
    position: int,
    keyword: str,
    access: Access | Callable[..., Access],
) -> None:
    """`access` may depend on the arguments that follow the path."""

    @around(owner, name)
    def redirected(original: Any, *args: Any, **kwargs: Any) -> Any:
        # A folder's descriptor came from `os.open`, which made the folder the mirror's own.
        if any(key.endswith("dir_fd") and kwargs[key] is not None for key in kwargs):
            return original(*args, **kwargs)
        kind = access if isinstance(access, Access) else access(*args[position + 1 :], **kwargs)
        if position < len(args):
            args = (*args[:position], redirect.path(args[position], kind), *args[position + 1 :])
        elif keyword in kwargs:
            kwargs[keyword] = redirect.path(kwargs[keyword], kind)
        return original(*args, **kwargs)


def _install_os(redirect: Redirect) -> None:
    before = dict(vars(os))
    for name, parameters in OS_FUNCTIONS.items():
        for position, (keyword, access) in enumerate(parameters.items()):
            _patch(redirect, os, name, position, keyword, access)

    def hide_link(original: Any, path: Any, **options: Any) -> Any:
        """The mirror's links pass for what they stand for, so `resolve()` stays inside it."""
        if not (redirect.is_paused or isinstance(path, int) or options.get("dir_fd") is not None):
            path = redirect.path(path, Access.READ)
            absolute = os.path.abspath(os.fsdecode(path))
            if is_within(absolute, redirect.mirror.root) and redirect.mirror.original_of(absolute):
                with suppress(OSError):
                    return before["stat"](path)
        return original(path, **options)

    around(os, "stat")(hide_link)
    around(os, "lstat")(hide_link)
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        able.update([vars(os)[one.__name__] for one in able])


def _install_open(redirect: Redirect) -> None:
    def by_mode(mode: str = "r", *args: Any, **kwargs: Any) -> Access:
        if "w" in mode:
            return Access.OVERWRITE
        return Access.READ if set(mode).isdisjoint("ax+") else Access.UPDATE

    def by_flags(flags: int, *args: Any, path: Any = None, **kwargs: Any) -> Access:
        return Access.UPDATE if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT) else Access.LIST

    _patch(redirect, builtins, "open", 0, "file", by_mode)
    _patch(redirect, io, "open", 0, "file", by_mode)
    _patch(redirect, os, "open", 0, "path", by_flags)
    os.supports_dir_fd.add(os.open)
    when_imported("h5py", lambda h5py: _patch(redirect, h5py.File, "__init__", 1, "name", by_mode))


def _install_commands(redirect: Redirect) -> None:
    around(os, "system")(lambda original, command: original(redirect.command(command)))

    @around(subprocess.Popen, "__init__")
    def start(original: Any, process: Any, args: Any, *rest: Any, **options: Any) -> None:
        is_list = isinstance(args, (list, tuple))
        args = list(map(redirect.command, args)) if is_list else redirect.command(args)
        if options.get("cwd") is not None:
            options["cwd"] = redirect.path(options["cwd"], Access.UPDATE)
        original(process, args, *rest, **options)


def _install_libraries(redirect: Redirect) -> None:
    def patch(name: str, position: int, keyword: str, owner: Any) -> None:
        access = Access.UPDATE if name == "connect" else Access.OVERWRITE
        _patch(redirect, owner, name, position, keyword, access)

    for module, name, position, keyword in NATIVE_WRITERS:
        when_imported(module, partial(patch, name, position, keyword))

    def patch_torch(torch: Any) -> None:
        patch("__init__", 1, "file_name", torch._C.PyTorchFileWriter)  # under `torch.save`
        patch("save", 1, "f", torch.jit.RecursiveScriptModule)

    when_imported("torch", patch_torch)
