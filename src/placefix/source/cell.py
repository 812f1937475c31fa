"""One notebook cell as plain Python: IPython's own syntax is masked, and can be put back.

A magic becomes the call `__magic_N__()`, of which the analysis knows nothing. `%time STATEMENT`
becomes `STATEMENT  # __magic_N__`, because what it assigns and moves still counts.
"""

from __future__ import annotations

import ast
import re
import warnings
from dataclasses import dataclass
from typing import Self

from placefix.source.file import LINE_END, split_lines

# Cell magics whose body runs as Python among the notebook's own names.
_PYTHON_CELL_MAGICS = frozenset({"time", "capture", "prun", "debug", "memit", "wandb"})
_CELL_MAGIC = re.compile(r"(?:\s|#[^\r\n]*[\r\n])*%%(\w*)[^\r\n]*(?:\r\n|\r|\n)?")

_REST = r"(?:\\(?:\r\n|\r|\n)|[^\r\n])*"  # a backslash continues a magic
_COMMANDS = "cat|cd|conda|cp|env|load_ext|ls|matplotlib|mkdir|mv|pip|rm|run|time|timeit"
_MAGIC = re.compile(
    rf"""(?P<lead>[ \t]*)(?:
        (?P<timer>%time[ \t]+)(?P<timed>{_REST})
      | (?P<target>[\w.(\[][\w.,*()\[\]'" \t]*=[ \t]*)(?P<value>[!%]{_REST})
      | (?P<whole>
            [!%?]{_REST}
          | [\w.*\[\]]+\?\??[ \t]*(?![^\r\n])
          | (?:{_COMMANDS})[ \t]+(?!if\b|in\b|is\b|and\b|or\b)(?:[\w"'~$]|\.\.|[-/]\S*[\w/-]){_REST}
          | (?P<stop>(?<![ \t])raise\b[^\r\n]*)  # ends "Run all", but not the notebook
          | from[ \t]+__future__[ \t]+import[ \t]+\w{_REST}  # legal in any cell, not mid-file
        )
    )""",
    re.VERBOSE,
)
_TOKEN = re.compile(
    r"""\#[^\r\n]*
      | (\"\"\"|''')(?:\\.|[^\\])*?\1
      | (["'])(?:\\\r\n|\\.|[^\\\r\n])*?\2
      | \\(?:\r\n|\r|\n)
      | (?P<open>[(\[{]) | (?P<close>[)\]}]) | (?P<end>\r\n|\r|\n)""",
    re.VERBOSE | re.DOTALL,
)
_CALL_MASK = re.compile(r"__magic_(\d+)__\(\s*\)")
_TIMER_MASK = re.compile(r"([ \t]*)(.*)  # __magic_(\d+)__")


@dataclass(frozen=True)
class Cell:
    number: int
    source: str
    header: str  # up to the end of a `%%time` line
    indent: str  # IPython accepts a cell that is indented as a whole
    code: str
    magics: tuple[str, ...]

    @classmethod
    def mask(cls, number: int, source: str) -> Self | None:
        """Return None for a cell that holds no Python."""
        cell_magic = _CELL_MAGIC.match(source)
        if cell_magic and cell_magic[1] not in _PYTHON_CELL_MAGICS:
            return None
        header = cell_magic[0] if cell_magic else ""
        indent, body = _dedent(source.removeprefix(header))
        return cls(number, source, header, indent, *_mask(body)) if body.strip() else None

    def restore(self, code: str) -> str:
        """Turn an edited version of `code` back into the source of the cell."""
        if code == self.code:
            return self.source
        code = "".join(_TIMER_MASK.sub(self._restore_timer, line) for line in split_lines(code))
        code = _CALL_MASK.sub(lambda mask: self._magic(mask[1]), code)
        lines = (self.indent + line if line.strip() else line for line in split_lines(code))
        return self.header + "".join(lines)

    def keeps_meaning(self, code: str) -> bool:
        """Whether IPython would read `restore(code)` as `code`, with every magic still there."""
        again = self.mask(self.number, self.restore(code))
        if again is None:
            return not self.magics and not code.strip()
        return again.magics == self.magics and again.code.split() == code.split()

    def shift(self, line: str) -> int:
        """How many columns further right a line of code stands in the source."""
        timer = _TIMER_MASK.match(line)
        return len(self.indent) + (len(self._magic(timer[3])) if timer else 0)

    def _restore_timer(self, mask: re.Match[str]) -> str:
        return mask[1] + self._magic(mask[3]) + mask[2]

    def _magic(self, index: str) -> str:
        return self.magics[int(index)]


def _dedent(body: str) -> tuple[str, str]:
    lines = split_lines(body)
    filled = [line for line in lines if line.strip()]
    indent = filled[0][: -len(filled[0].lstrip(" \t"))] if filled else ""
    if not all(line.startswith(indent) for line in filled):
        return "", body
    return indent, "".join(line.removeprefix(indent) if line.strip() else line for line in lines)


def _mask(body: str) -> tuple[str, tuple[str, ...]]:
    pieces: list[str] = []
    magics: list[str] = []
    start = 0
    while start < len(body):
        magic = _MAGIC.match(body, start)
        # In `print("loss = %f" % loss)`, what precedes the `%` is no assignment.
        if magic and _is_one_line_of_python(magic["stop"] or f"{magic['target'] or ''}0"):
            stand_in, hidden = _stand_in(magic, f"__magic_{len(magics)}__")
            pieces.append(magic["lead"] + stand_in)
            magics.append(hidden)
            start = magic.end()
        end = _end_of_statement(body, start)
        pieces.append(body[start:end])
        start = end
    return "".join(pieces), tuple(magics)


def _stand_in(magic: re.Match[str], name: str) -> tuple[str, str]:
    """Return the Python that takes the place of a magic, and the text that it hides."""
    if magic["timer"] and _is_one_line_of_python(magic["timed"]):
        return f"{magic['timed']}  # {name}", magic["timer"]
    hidden = magic["value"] or magic[0].removeprefix(magic["lead"])
    line_ends = "".join(LINE_END.findall(hidden))
    return f"{magic['target'] or ''}{name}({line_ends})", hidden


def _is_one_line_of_python(code: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            return not LINE_END.search(code) and bool(ast.parse(code).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def _end_of_statement(body: str, start: int) -> int:
    """Find the next line that can be a magic: one outside every string and bracket."""
    depth = 0
    for token in _TOKEN.finditer(body, start):
        depth += bool(token["open"]) - bool(token["close"])
        if token["end"] and depth <= 0:
            return token.end()
    return len(body)
