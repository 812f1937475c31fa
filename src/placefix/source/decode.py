"""Turns bytes into text the way Python does, and only where they can be written back unchanged."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from placefix.source.problem import FileProblem

# PEP 263. `tokenize.detect_encoding` gives no line for its errors and misreads CR line ends.
_DECLARATION = re.compile(
    rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n|\r|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)"
)
_EDITOR_SUFFIX = re.compile(r"-(unix|dos|mac)$")
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def python_encoding(path: Path, data: bytes) -> str:
    """Name the encoding of a Python file: the one it declares, or else UTF-8."""
    declaration = _DECLARATION.match(data)
    if declaration is None:
        return utf8_variant(data)
    name = declaration[1].decode()
    try:
        codec = codecs.lookup(_EDITOR_SUFFIX.sub("", name)).name
        "".encode(codec)  # refuses codecs that are not for text, such as rot13
    except (LookupError, UnicodeError):
        line = _line_at(data, declaration.end())
        raise FileProblem(path, f"declares the unknown encoding {name!r}", line) from None
    return "utf-8" if codec == "utf-8-sig" else codec


def utf8_variant(data: bytes) -> str:
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def decode(path: Path, data: bytes, encoding: str) -> str:
    if data.startswith(_WIDE_BOMS):
        raise FileProblem(path, "is in UTF-16 or UTF-32; save it as UTF-8", 1)
    if (null := data.find(b"\0")) >= 0:
        raise FileProblem(path, "is binary: it holds a null byte", _line_at(data, null))
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        cause = f"byte {error.object[error.start]:#04x} is not valid {error.encoding}"
        line = _line_at(error.object, error.start)
        raise FileProblem(path, f"{cause}; save the file as UTF-8", line) from None
    if not encoding.startswith("utf-8") and text.encode(encoding, "replace") != data:
        cause = f"cannot be written back byte for byte in {encoding}; save the file as UTF-8"
        raise FileProblem(path, cause)
    return text


def _line_at(data: bytes, offset: int) -> int:
    return len((data[:offset] + b" ").splitlines())
