"""Parses tracebacks as people paste them: from Python, IPython, Colab, pytest, Rich and logs."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from placefix.explain.pasting import restored_lines

_FUNCTION = r"(?P<function>[\w.]+|<[^>]*>)"
_HEADERS = [
    re.compile(pattern)
    for pattern in (
        rf'File "(?P<path>[^"]*)", line (?P<line>\d+)(?:, in {_FUNCTION})?',
        rf"(?:Cell|Input) (?P<path>In ?\[\d*\])(?:, line (?P<line>\d+))?(?:, in {_FUNCTION})?",
        rf"File (?P<path>\S.*?):(?P<line>\d+)(?:, in {_FUNCTION}|$)",
        rf"(?P<path>\S.*?\.py):(?P<line>\d+):? in {_FUNCTION}",
        rf"(?P<path><[\w-]+>|\S.*?\.(?:py|ipynb))(?: Cell \d+)? in {_FUNCTION}",
    )
]
_ARROW = re.compile(r"(?:[-—\u2013]*>|❱|→) *(?P<line>\d+) (?P<code>.*)")
_MARKERS = re.compile(r" *[~^]+ *")
_ERROR = re.compile(r"(?P<kind>[A-Za-z_][\w.]*(?:Error|Exception|Interrupt))(?:: *(?P<text>.*))?")
_MOST_MESSAGE_LINES = 6


@dataclass
class Frame:
    path: str
    line: int | None = None
    function: str | None = None
    code: str | None = None
    marked: str | None = None  # the part of the code that Python underlined

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(part for part in re.split(r"[\\/]+", self.path) if part not in ("", "."))


@dataclass
class Traceback:
    frames: list[Frame] = field(default_factory=list)  # outermost first
    kind: str = ""
    message: str = ""


def parse_tracebacks(text: str) -> list[Traceback]:
    """Every error in the text, in order. An error that is pasted alone has no frames."""
    found, frames = [], []
    unfinished: Traceback | None = None  # its message may go on, or a terminal may have wrapped it
    shown = ""
    for line in restored_lines(text):
        words = line.strip()
        if frame := _header(words):
            frames.append(frame)
            unfinished = None
        elif (error := _ERROR.fullmatch(words)) and (frames or error["text"]):
            kind = error["kind"].rpartition(".")[2]
            found.append(unfinished := Traceback(frames, kind, error["text"] or ""))
            frames = []
        elif unfinished:
            if not words or unfinished.message.count("\n") >= _MOST_MESSAGE_LINES:
                unfinished = None
            else:
                unfinished.message += f"\n{words}"
        elif frames:
            _add_line(frames[-1], line, shown)
        shown = line
    return [*found, Traceback(frames)] if frames and not found else found


def _header(words: str) -> Frame | None:
    if _ARROW.match(words) or re.match(r"\d+ ", words):  # code may quote a header
        return None
    match = next(filter(None, (header.match(words) for header in _HEADERS)), None)
    if match is None:
        return None
    line, function = match.groupdict().get("line"), match["function"]
    name = function.rpartition(".")[2] if function else None
    return Frame(match["path"], int(line) if line else None, name)


def _add_line(frame: Frame, line: str, previous: str) -> None:
    words = line.strip()
    if arrow := _ARROW.match(words):
        frame.line, frame.code = int(arrow["line"]), arrow["code"].strip()
    elif words.endswith("<--- HERE"):  # TorchScript shows the lines around the failing one
        frame.code = previous.strip()
    elif _MARKERS.fullmatch(line):
        # Pasting can shift one line against the other.
        if frame.code == previous.strip() and len(line) <= len(previous):
            frame.marked = previous[len(line) - len(line.lstrip()) : len(line)]
    elif frame.code is None and words and not re.match(r"\d+( |$)|\(?\.\.\.", words):
        frame.code = words
