"""Undoes what logs, web pages and test runners do to a traceback."""

from __future__ import annotations

import html
import json
import re
from contextlib import suppress

from placefix.explain.markdown import without_markdown

# A colour code, whose escape character may have been spelled out or lost on the way.
_COLOUR = re.compile(
    r"(?:\x1b|\\x1b|\\u001b|\\033|␛|\^\[)\[[\d;?]*[A-Za-z]|\[\d+(?:;\d+)*m|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"
)
_TYPOGRAPHY = str.maketrans({"“": '"', "”": '"', "\u2019": "'", "\u2018": "'", "\xa0": " "})
_NATIVE_STACK = re.compile(r"\*\*\* Begin stack trace.*?End stack trace \*\*\*\s*", re.DOTALL)
_HEADER = r'File "[^"\n]*", line \d+, in \S+'
_PREFIX = re.compile(
    r"""^(?:
        (?:>\ ?)+(?=[ ]*(?:File|Traceback|[\w.]+Error\b)|\ {4})  # a quoted message
      | \[(?:rank|default)\d+\]:\ ?
      | E\ {3,}  # pytest
      | │\ # Rich
    )+""",
    re.VERBOSE,
)
# pytest's long form shows the code, then any error, and only then the place.
_PYTEST_FRAME = re.compile(
    r"^> +(?P<code>\S.*)\n(?P<rest>(?:(?:[ E].*)?\n)*?)(?P<path>\S+\.py):(?P<line>\d+): ?\w*$",
    re.MULTILINE,
)


def restored_lines(text: str) -> list[str]:
    text = _COLOUR.sub("", _unquoted(text)).translate(_TYPOGRAPHY)
    text = html.unescape(text) if "&quot;" in text or "&gt;" in text else text
    text = without_markdown(text)
    lines = _without_log_prefix(_NATIVE_STACK.sub("", text).splitlines())
    text = _PYTEST_FRAME.sub(_as_python_prints_it, "\n".join(map(_unfolded, lines)))
    lines = [_PREFIX.sub("", line) for line in text.split("\n")]
    return [line.removesuffix("│").replace("│", " ").rstrip() for line in lines]


def _unquoted(text: str) -> str:
    """A structured log holds the traceback in a JSON string."""

    def decoded(string: re.Match[str]) -> str:
        with suppress(ValueError):
            return f"\n{json.loads(string[0])}\n"
        return string[0]

    return re.sub(r'"Traceback \(most recent call last\):\\[rn](?:[^"\\]|\\.)*"', decoded, text)


def _without_log_prefix(lines: list[str]) -> list[str]:
    """Remove from every line the prefix of the first frame. Numbers in it may vary."""
    headers = ((line, re.search(_HEADER + "$", line)) for line in lines)
    prefix = next((line[: header.start()] for line, header in headers if header), "").rstrip()
    if not prefix or re.search(_HEADER, prefix):
        return lines
    pattern = re.compile(r"\d+".join(map(re.escape, re.split(r"\d+", prefix))))
    return [line[match.end() :] if (match := pattern.match(line)) else line for line in lines]


def _unfolded(line: str) -> str:
    """A form or a chat may have run all the lines together."""
    if not re.search(rf"{_HEADER} +\S", line):
        return line
    return re.sub(rf" *({_HEADER}) *| +(?=[\w.]+Error: )", r"\n\1\n", line)


def _as_python_prints_it(frame: re.Match[str]) -> str:
    errors = (line for line in frame["rest"].splitlines() if line.startswith("E"))
    return "\n".join([f'File "{frame["path"]}", line {frame["line"]}', frame["code"], *errors])
