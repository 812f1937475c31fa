"""Reads a file."""

from __future__ import annotations

import re
import stat
from pathlib import Path

from placefix.source.decode import decode, python_encoding
from placefix.source.file import SourceFile, digest_of
from placefix.source.problem import FileProblem

MEGABYTE = 1_000_000
CODE_LIMIT = 5 * MEGABYTE
NOTEBOOK_LIMIT = 200 * MEGABYTE  # nearly all of a large notebook is output
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')


def read_source(path: Path) -> SourceFile:
    """Read a Python file or a notebook, or raise `FileProblem`."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # reading a pipe would wait for ever
            raise FileProblem(path, "is not a regular file")
        _check_size(path, status.st_size)
        data = path.read_bytes()
    except OSError as error:
        raise FileProblem.unreadable(path, error) from None
    return source_from_bytes(path, data)


def read_if_possible(path: Path) -> SourceFile | None:
    try:
        return read_source(path)
    except FileProblem:
        return None


def source_from_bytes(path: Path, data: bytes) -> SourceFile:
    """Treat `data` as the content of `path`, which need not exist."""
    _check_size(path, len(data))
    # A notebook's JSON is often valid Python too, and would pass without a word.
    if _has_notebook_name(path) or (_JSON_START.match(data) and b'"nbformat"' in data):
        from placefix.source.notebook import Notebook

        return Notebook.from_bytes(path, data)
    encoding = python_encoding(path, data)
    return SourceFile(path, decode(path, data, encoding), encoding, digest_of(data))


def source_from_text(path: Path, text: str) -> SourceFile:
    """The same for text that is decoded already, whatever encoding it declares."""
    if _has_notebook_name(path):
        return source_from_bytes(path, text.encode(errors="surrogatepass"))
    code = text.removeprefix("\ufeff")
    return SourceFile(path, code, "utf-8" if code == text else "utf-8-sig")


def _has_notebook_name(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def _check_size(path: Path, size: int) -> None:
    limit = NOTEBOOK_LIMIT if _has_notebook_name(path) else CODE_LIMIT
    if size > limit:
        cause = f"is {size / MEGABYTE:.1f} MB, over the limit of {limit // MEGABYTE} MB"
        raise FileProblem(path, cause)
