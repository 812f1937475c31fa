"""Parses a file, and says in plain words why one cannot be parsed."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from placefix.source.file import LINE_END, SourceFile

TOO_DEEP = "is nested too deeply to analyse"

_PYTHON_2_MESSAGES = ("Missing parentheses in call to", "leading zeros in decimal integer")
_PYTHON_2_LINE = re.compile(
    r"""^\s*print\s+["'>\w]|^\s*raise\s+[\w.]+\s*,|^\s*except\s+(\(.*\)|[\w.]+)\s*,\s*[a-z_]+\s*:"""
    r"""|<>|\b\d+L\b|\bur["']|[=(]\s*`.+`"""
)
_DEPTH_MESSAGES = ("too many nested", "too many levels", "too many statically nested")
_NEWER_LINES = {
    (3, 12): re.compile(
        r"^\s*type\s+\w+\s*[=\[]|^\s*(async\s+)?(def|class)\s+\w+\s*\["
        r"""|\b[fF][rR]?(["'])(?:(?!\3).)*\{(?:(?!\3)[^}])*(\3.*\}|\\.*\}|$)"""
    ),
    (3, 14): re.compile(r"""(?<![\w"'\\])(t|rt|tr)["']|^\s*except\*?\s+[\w.]+\s*,[^:]*:"""),
    (3, 15): re.compile(r"^\s*lazy\s+(import|from)\s|[\[({]\s*\*\*?\w+\s+for\s"),
}
_LONGEST_LINE_TO_MATCH = 500


def parse(file: SourceFile) -> ast.Module:
    """Build the tree of a file, or raise `FileProblem`."""
    with syntax_problems(file):
        return file.parse()


@contextmanager
def syntax_problems(file: SourceFile) -> Iterator[None]:
    """Turn what parsing or compiling a file raises into a `FileProblem`."""
    try:
        yield
    except SyntaxError as error:
        lines = LINE_END.split(file.text)
        line = min(error.lineno or 1, len(lines))
        raise file.problem(_cause(error.msg, lines[line - 1]), line) from None
    except (RecursionError, MemoryError):  # the parser's own stack overflows as a MemoryError
        raise file.problem(TOO_DEEP) from None
    except ValueError as error:  # a null character or a lone surrogate
        raise file.problem(f"is not text: {error}") from None


def _cause(message: str, line: str) -> str:
    line = line[:_LONGEST_LINE_TO_MATCH]
    if message.startswith(_DEPTH_MESSAGES):
        return f"{TOO_DEEP} ({message})"
    if message.startswith(_PYTHON_2_MESSAGES) or _PYTHON_2_LINE.search(line):
        return f"syntax error: {message} (this looks like Python 2, which placefix does not read)"
    for (major, minor), pattern in _NEWER_LINES.items():
        if sys.version_info < (major, minor) and pattern.search(line):
            advice = f"this looks like Python {major}.{minor}: run placefix on that or a newer one"
            return f"syntax error: {message} ({advice})"
    return f"syntax error: {message}"
