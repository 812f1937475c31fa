"""A copy-on-write view of the file system, made of links.

`/home/me/project/best.pt` appears as `ROOT/home/me/project/best.pt`. A program that runs inside
the mirror creates, renames and deletes only the mirror's entries, by whatever means. What is left
to intercept is a write through a link, before which the link must become a copy.
"""

from __future__ import annotations

import os
import shutil
import stat
from collections import deque
from contextlib import suppress
from os import listdir, lstat, mkdir, readlink, symlink, unlink  # as they are before any redirect
from os import stat as follow
from os.path import dirname, isabs, join

MOST_ENTRIES = 20_000  # beyond them, a folder is one link until the program looks inside
LARGEST_COPY, MOST_COPIED_BYTES = 256 * 2**10, 32 * 2**20
LEFT_LINKED = frozenset({".git", ".hg", "node_modules", "site-packages"})


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(join(folder, ""))


class Mirror:
    def __init__(self, root: str) -> None:
        self.root = root

    def path_of(self, real: str) -> str:
        return join(self.root, os.path.splitdrive(real)[1].lstrip(os.sep)).rstrip(os.sep)

    def original_of(self, path: str) -> str | None:
        """What an entry of the mirror stands for, if it is still a link."""
        try:
            target = readlink(path)
        except OSError:
            return None
        return target if isabs(target) and not is_within(target, self.root) else None

    def expand(self, folder: str) -> None:
        """Turn a link to a folder into a folder of links."""
        original = self.original_of(folder)
        if original and _is_folder(original):
            with suppress(FileNotFoundError, FileExistsError):  # another process was faster
                unlink(folder)
                mkdir(folder)
            self.link_entries(original, folder)

    def link_entries(self, original: str, folder: str) -> None:
        with suppress(PermissionError):
            for name in set(listdir(original)) - {"__pycache__"}:
                with suppress(FileExistsError):
                    symlink(join(original, name), join(folder, name))

    def expand_children(self, folder: str) -> None:
        """`os.walk` and `rglob` would pass over a folder that shows as a link."""
        self.own_parents(join(folder, "entry"))
        with suppress(OSError):
            for name in listdir(folder):
                original = self.original_of(join(folder, name))
                if original and stat.S_ISDIR(lstat(original).st_mode):
                    self.expand(join(folder, name))

    def own_parents(self, path: str) -> None:
        """Make it safe to create, rename or delete `path`."""
        parent = dirname(path)
        if len(parent) > len(self.root):
            self.own_parents(parent)
            self.expand(parent)

    def own(self, path: str, *, keeps_content: bool = True) -> None:
        """Make it safe to write to `path`."""
        self.own_parents(path)
        self.expand(path)
        original = self.original_of(path)
        if original is None:
            with suppress(OSError):  # a link that the program made leads to another entry
                self.own(os.path.normpath(join(dirname(path), readlink(path))))
            return
        try:
            mode = follow(original).st_mode
        except FileNotFoundError:
            unlink(path)
            return
        if stat.S_ISREG(mode):
            unlink(path)
            with open(path, "wb") as copy:
                if keeps_content:
                    with open(original, "rb") as source:
                        shutil.copyfileobj(source, copy)
            shutil.copystat(original, path)

    def populate(self, folder: str) -> None:
        """Expand a project, top down, and copy its small files: other programs see no link then."""
        self.own(folder)
        entries, room, waiting = 0, MOST_COPIED_BYTES, deque([folder])
        while waiting:
            folder = waiting.popleft()
            for name in sorted(listdir(folder)):
                path = join(folder, name)
                original = self.original_of(path)
                if original is None or name in LEFT_LINKED or original == dirname(self.root):
                    continue
                with suppress(OSError):  # it is unreadable, or has just gone
                    status = lstat(original)
                    if stat.S_ISDIR(status.st_mode):
                        if entries + (size := len(listdir(original))) <= MOST_ENTRIES:
                            entries += size
                            self.expand(path)
                            waiting.append(path)
                    elif status.st_size <= min(LARGEST_COPY, room) and _is_copyable(original):
                        room -= status.st_size
                        self.own(path)


def _is_folder(path: str) -> bool:
    try:
        return stat.S_ISDIR(follow(path).st_mode)
    except OSError:
        return False


def _is_copyable(path: str) -> bool:
    return stat.S_ISREG(lstat(path).st_mode) and os.access(path, os.R_OK)
