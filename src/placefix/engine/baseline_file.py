"""Reads and writes a baseline as JSON, with one entry on each line so that it merges well."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from placefix.engine.baseline import Baseline, Entry
from placefix.engine.write import write_whole
from placefix.source.discover import real_path
from placefix.source.problem import FileProblem

VERSION = 1
_VERSION_KEY = "placefix-baseline"


def read_baseline(path: Path, *, missing_ok: bool = False) -> Baseline:
    """Raise `FileProblem` for anything but a baseline of a version that we know."""
    try:
        data = path.read_bytes() if path.is_file() else None
        if data is None and path.exists():
            raise FileProblem(path, "is not a regular file")
    except OSError as error:
        raise FileProblem.unreadable(path, error) from None
    if not data and not missing_ok:
        state = "does not exist" if data is None else "is empty"
        raise FileProblem(path, f"{state}; write it with `placefix check --write-baseline`")
    return Baseline(real_path(path).parent, _entries(path, data) if data else ())


def write_baseline(path: Path, entries: Iterable[Entry]) -> None:
    rows = ",".join(f"\n    {json.dumps(entry._asdict())}" for entry in sorted(entries))
    text = f'{{\n  "{_VERSION_KEY}": {VERSION},\n  "findings": [{rows}\n  ]\n}}\n'
    write_whole(path, text.encode())


def _entries(path: Path, data: bytes) -> list[Entry]:
    try:
        document = json.loads(data)
    except json.JSONDecodeError as error:
        is_conflict = error.doc.startswith("<<<<<<<", error.pos)
        cause = "it holds a merge conflict" if is_conflict else f"invalid JSON ({error.msg})"
        raise _damaged(path, cause, error.lineno) from None
    except (ValueError, RecursionError):
        raise _damaged(path, "it cannot be read as JSON") from None
    version = document.get(_VERSION_KEY) if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise _damaged(path, f'it has no version number under "{_VERSION_KEY}"')
    if version > VERSION:
        cause = f"is a baseline of version {version}, and this placefix reads {VERSION}; upgrade it"
        raise FileProblem(path, cause)
    if not isinstance(rows := document.get("findings"), list):
        raise _damaged(path, 'it has no list of "findings"')
    return [_entry(path, number, row) for number, row in enumerate(rows, 1)]


def _entry(path: Path, number: int, row: object) -> Entry:
    fields = row if isinstance(row, dict) else {}
    for name in Entry._fields:
        if not isinstance(fields.get(name), str):
            raise _damaged(path, f'finding {number} has no text under "{name}"')
    return Entry(*(fields[name] for name in Entry._fields))


def _damaged(path: Path, cause: str, line: int | None = None) -> FileProblem:
    return FileProblem(path, f"is not a baseline: {cause}; mend it, or name another file", line)
