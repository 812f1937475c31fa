"""A change as a patch for `git apply`. It is bytes, since each file has its own encoding."""

from __future__ import annotations

import os
import re
from difflib import diff_bytes, unified_diff
from io import BytesIO
from pathlib import Path

from placefix.engine.outcome import FileChange

_NEEDS_ESCAPE = re.compile(rb'[\x00-\x1f\x7f"\\]')


def patch(change: FileChange, base: Path) -> bytes:
    """Name the file relative to `base`, the folder in which the patch is to be applied.

    There is no `diff --git` line: with one, git would read names from the repository's root.
    """
    name = os.fsencode(change.after.path.relative_to(base).as_posix())
    # Git ends lines at LF alone, as `readlines` does.
    old, new = (BytesIO(file.encode()).readlines() for file in (change.before, change.after))
    lines = diff_bytes(unified_diff, old, new, _quoted(b"a/" + name), _quoted(b"b/" + name))
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in lines
    )


def _quoted(name: bytes) -> bytes:
    escaped = _NEEDS_ESCAPE.sub(lambda match: b"\\%03o" % ord(match[0]), name)
    if escaped != name:
        return b'"' + escaped + b'"'
    return name + b"\t" if b" " in name else name
