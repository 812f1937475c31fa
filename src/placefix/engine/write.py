"""Writes an outcome so that nothing is lost: files that one fix ties go together or not at all."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from placefix.engine.outcome import FileChange, Outcome
from placefix.engine.signals import signals_deferred
from placefix.source.discover import real_path
from placefix.source.file import digest_of
from placefix.source.problem import FileProblem


@dataclass
class Written:
    paths: list[Path] = field(default_factory=list)
    problems: list[FileProblem] = field(default_factory=list)


def write(outcome: Outcome) -> Written:
    written = Written()
    for group in _groups(outcome):
        try:
            _write_together(group)
        except FileProblem as problem:
            cause = f"is left unchanged, because its fix also edits {problem.path.name}"
            others = (change.path for change in group if change.path != problem.path)
            written.problems += [problem, *(FileProblem(path, cause) for path in others)]
        else:
            written.paths += (change.path for change in group)
    return written


def _groups(outcome: Outcome) -> Iterator[list[FileChange]]:
    group_of = {change.path: {change.path} for change in outcome.changes}
    for tied in dict.fromkeys(outcome.tied):
        merged = {other for path in tied for other in group_of.get(path, ())}
        group_of |= dict.fromkeys(merged, merged)
    changes = {change.path: change for change in outcome.changes}
    for path, group in group_of.items():
        if path == min(group):
            yield [changes[member] for member in sorted(group)]


def _write_together(group: Sequence[FileChange]) -> None:
    """Stage every file, then replace each. If one fails, restore those already replaced."""
    with signals_deferred(), ExitStack() as cleanup:
        pending = [_Pending(change, cleanup) for change in group]
        with ExitStack() as rollback:
            for one in pending:
                rollback.callback(one.restore)
                one.commit()
            rollback.pop_all()


class _Pending:
    """One file's new content, checked and staged but not yet in place."""

    def __init__(self, change: FileChange, cleanup: ExitStack) -> None:
        self.shown, self.path = change.path, change.path.resolve()
        self.new = change.after.encode()
        try:
            self.old, status = self.path.read_bytes(), self.path.stat()
            # It already has the new content if it is a hard link to a file written before.
            if digest_of(self.old) != change.before.digest and self.old != self.new:
                raise FileProblem(self.shown, "has changed since it was read, so it is not written")
            if not (status.st_mode & _WRITABLE and os.access(self.path, os.W_OK)):
                raise FileProblem(self.shown, "is read-only, so it is not written")
            self.staged = _stage(self.path, self.new, cleanup)
        except OSError as error:
            raise _unwritable(self.shown, error) from None

    def commit(self) -> None:
        try:
            _put(self.path, self.new, self.staged)
        except OSError as error:
            raise _unwritable(self.shown, error) from None

    def restore(self) -> None:
        try:
            with ExitStack() as cleanup:
                if self.path.read_bytes() != self.old:
                    _put(self.path, self.old, _stage(self.path, self.old, cleanup))
        except OSError as error:
            cause = f"was changed and cannot be restored: {error.strerror}"
            raise FileProblem(self.shown, cause) from None


_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def _stage(path: Path, data: bytes, cleanup: ExitStack) -> Path | None:
    """Write a temporary file to rename over `path`; None if a rename would lose a link or owner."""
    status = path.stat()
    try:
        descriptor, name = tempfile.mkstemp(prefix=".placefix-", dir=path.parent)
    except PermissionError:
        return None
    temporary = Path(name)
    cleanup.callback(temporary.unlink, missing_ok=True)
    with os.fdopen(descriptor, "wb") as stream:  # in any case, this shows that there is room
        stream.write(data)
        stream.flush()
        os.fsync(descriptor)
    if (temporary.stat().st_uid, temporary.stat().st_gid) != (status.st_uid, status.st_gid):
        try:
            os.chown(temporary, status.st_uid, status.st_gid)
        except PermissionError:
            return None
    shutil.copystat(path, temporary)
    os.utime(temporary)
    return temporary if status.st_nlink == 1 else None


def _put(path: Path, data: bytes, staged: Path | None) -> None:
    if staged:
        staged.replace(path)
        return
    with path.open("r+b") as stream:  # not emptied first, so that a full disk destroys nothing
        stream.write(data)
        stream.truncate()


def _unwritable(path: Path, error: OSError) -> FileProblem:
    return FileProblem(path, f"cannot be written: {(error.strerror or str(error)).lower()}")


def write_copy(outcome: Outcome, source: Path, output: Path) -> Written:
    """Copy a file or a folder to a new place, and make the outcome's changes only there."""
    source, output = source.resolve(), output.resolve()
    if source.is_file() and output.is_dir():
        output /= source.name
    try:
        if output.exists() and not (output.is_dir() and not any(output.iterdir())):
            raise FileProblem(output, "already exists; choose another place or remove it")
        output.parent.mkdir(parents=True, exist_ok=True)
        with signals_deferred() as signals, _folder_beside(output) as folder:
            copy = Path(folder, output.name)
            _copy(source, copy, {output, Path(folder)}, signals)
            paths = [_put_in_copy(change, source, copy) for change in outcome.changes]
            copy.replace(output)
    except OSError as error:
        return Written(problems=[_unwritable(output, error)])
    except FileProblem as problem:
        return Written(problems=[problem])
    return Written([output / path for path in paths])


def write_whole(path: Path, data: bytes) -> None:
    """Create or replace a file of placefix's own, or raise `FileProblem` and leave the old one."""
    target = real_path(path)
    try:
        with signals_deferred(), _folder_beside(target) as folder:
            new = Path(folder, target.name)
            new.write_bytes(data)
            if target.exists():
                shutil.copymode(target, new)
            new.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from None


def _folder_beside(path: Path) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=".placefix-", dir=path.parent)


def _copy(source: Path, copy: Path, left_out: set[Path], signals: Sequence[int]) -> None:
    def copy_file(old: str, new: str) -> None:
        if signals:  # a large folder must not keep the user waiting
            raise FileProblem(source, "is not copied, because the run was interrupted")
        shutil.copy2(old, new)

    def ignored(folder: str, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            path = Path(folder, name)
            is_environment = (path / "pyvenv.cfg").exists()
            if name in (".git", "__pycache__") or is_environment or path in left_out:
                yield name

    if source.is_dir():
        shutil.copytree(
            source,
            copy,
            symlinks=True,
            ignore=lambda *entry: list(ignored(*entry)),
            copy_function=copy_file,
        )
    else:
        shutil.copy2(source, copy)


def _put_in_copy(change: FileChange, source: Path, copy: Path) -> Path:
    if not change.path.is_relative_to(source):
        raise FileProblem(change.path, f"needs changes but lies outside {source}, which is copied")
    relative = change.path.relative_to(source)
    path = copy / relative
    if digest_of(path.read_bytes()) != change.before.digest:
        raise FileProblem(change.path, "has changed since it was read, so nothing is written")
    path.unlink()  # the copy of a read-only file is read-only
    path.write_bytes(change.after.encode())
    shutil.copymode(change.path, path)
    return relative
