"""Finds the version of the project that `--against` names."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from placefix.source.discover import real_path
from placefix.verify.program import CannotRun, Graft, Program, Version

FILE_MODES = (b"100644", b"100755")


def original_version(name: str, program: Program) -> Version:
    """A folder, another script, or a git revision."""
    path = real_path(Path(name))
    if path.is_dir():
        return Version(graft=Graft(_counterpart(path, program), path))
    if path.is_file() and program.script:
        return Version({program.script: path.read_bytes()}, known_as={program.script: path})
    return _at_revision(name, program)


def _counterpart(original: Path, program: Program) -> Path:
    """The folder of the port that `original` is another version of."""
    here, script = Path.cwd(), program.script
    if script is None:
        return here
    for folder in (here, *script.parents):
        if folder in script.parents and (original / script.relative_to(folder)).is_file():
            if folder == original:
                raise CannotRun(f"--against {original} names the folder of the port itself")
            return folder
    raise CannotRun(f"the original, {original}, has no {script.name}")


def _at_revision(revision: str, program: Program) -> Version:
    """Files that git does not track, such as data sets, are those of the working tree."""
    folder = program.script.parent if program.script else Path.cwd()

    def git(*arguments: str) -> bytes:
        try:
            return subprocess.run(
                ["git", *arguments], cwd=folder, capture_output=True, check=True
            ).stdout
        except (OSError, subprocess.CalledProcessError):
            raise CannotRun(f"--against {revision}: no such folder or git revision") from None

    commit = git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode()
    top = real_path(Path(os.fsdecode(git("rev-parse", "--show-toplevel").rstrip(b"\n"))))
    fields = git("diff-index", "--raw", "-z", "--no-renames", commit.strip(), "--").split(b"\0")
    files: dict[Path, bytes | None] = {}
    for status, name in zip(fields[::2], fields[1::2], strict=False):
        old_mode, new_mode, blob, *_ = status.lstrip(b":").split()
        path = top / os.fsdecode(name)
        if old_mode in FILE_MODES:
            files[path] = git("cat-file", "blob", blob.decode())
        elif new_mode in FILE_MODES:
            files[path] = None
    return Version(files)
