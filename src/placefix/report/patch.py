"""A change as a patch for `git apply`. It is bytes, since each file has its own encoding."""

from __future__ import annotations

import os
import re
from io import BytesIO
from pathlib import Path

from placefix.engine.outcome import FileChange
from placefix.report.hunks import hunks
from placefix.source.file import SourceFile

_NEEDS_ESCAPE = re.compile(rb'[\x00-\x1f\x7f"\\]')


def patch(change: FileChange, base: Path) -> bytes:
    """Name the file relative to `base`, the folder in which the patch is to be applied.

    There is no `diff --git` line: with one, git would read names from the repository's root.
    """
    name = os.fsencode(change.after.path.relative_to(base).as_posix())
    header = b"--- %s\n+++ %s\n" % (_quoted(b"a/" + name), _quoted(b"b/" + name))
    body = "".join(map(_ended, hunks(_lines(change.before), _lines(change.after))))
    return header + body.encode("latin-1")


def _lines(file: SourceFile) -> list[str]:
    """One character for each byte. Git ends lines at LF alone, as `BytesIO` does."""
    return [line.decode("latin-1") for line in BytesIO(file.encode())]


def _ended(line: str) -> str:
    if line.startswith("@"):
        return f"{line}\n"
    return line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _quoted(name: bytes) -> bytes:
    escaped = _NEEDS_ESCAPE.sub(lambda match: b"\\%03o" % ord(match[0]), name)
    if escaped != name:
        return b'"' + escaped + b'"'
    return name + b"\t" if b" " in name else name
