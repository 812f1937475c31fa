"""A file as the rewrites see it: its lines, its author's habits, and where a node stands."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from placefix.rewrite.piece import Refusal
from placefix.source.file import LINE_END, Located, SourceFile
from placefix.source.notebook import Notebook

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_INDENT = re.compile(r"[ \t\f]*")
_KEYWORD_IN_CALL = re.compile(r"[(,] ?\w+( ?)=(?!=)[^()\r\n]*\)")


@dataclass(frozen=True)
class Block:
    """The statements of one suite."""

    owner: ast.AST
    statements: list[ast.stmt]
    depth: int


@dataclass(frozen=True)
class Document:
    file: SourceFile
    tree: ast.Module

    @cached_property
    def newline(self) -> str:
        match = LINE_END.search(self.file.text)
        return match.group() if match else "\n"

    @cached_property
    def indent_unit(self) -> str:
        for statement in self.tree.body:
            body = next(iter(suites(statement)), None)
            if body and self.starts_line(self.start(body[0])):
                return self.indent(body[0].lineno)
        return "    "

    @cached_property
    def spaces_keywords(self) -> bool:
        """Whether the author mostly writes `f(a = b)`."""
        spaces = _KEYWORD_IN_CALL.findall(self.file.text)
        return 2 * spaces.count(" ") > len(spaces)

    @property
    def in_cells(self) -> bool:
        return isinstance(self.file, Notebook)

    def line_start(self, line: int) -> int:
        """The offset of a line; past the last line, the end of the text."""
        starts = self.file.line_starts
        return starts[line - 1] if line <= len(starts) else len(self.file.text)

    def line(self, line: int) -> str:
        return self.file.text[self.line_start(line) : self.line_start(line + 1)]

    def line_of(self, offset: int) -> int:
        return self.file.position(offset)[0]

    def indent(self, line: int) -> str:
        match = _INDENT.match(self.file.text, self.line_start(line))
        assert match
        return match.group().rpartition("\f")[2]

    def blank_lines(self, first: int, step: int) -> int:
        """Count the blank lines from line `first`, going down (1) or up (-1)."""
        count = 0
        while (line := first + count * step) >= 1 and self.line(line).isspace():
            count += 1
        return count

    def starts_line(self, offset: int) -> bool:
        line = self.line_of(offset)
        if self.file.text[self.line_start(line) : offset].strip():
            return False
        above = self.line(line - 1).rstrip("\r\n") if line > 1 else ""
        return not above.endswith("\\") or "#" in above

    def start(self, statement: ast.stmt) -> int:
        """Where a statement starts, its decorators included."""
        if isinstance(statement, Definition) and statement.decorator_list:
            return self.file.text.rindex("@", 0, self.file.span(statement.decorator_list[0]).start)
        return self.file.span(statement).start

    def path(self, node: Located) -> list[ast.AST]:
        """The nodes from the module down to `node`, which may come from another parse."""
        paths: list[list[ast.AST]] = [[self.tree]]
        while paths:
            path = paths.pop()
            if isinstance(path[-1], Located) and _identity(path[-1]) == _identity(node):
                return path
            paths += [[*path, child] for child in _children(path[-1], node.lineno)]
        raise Refusal("its position in the file is uncertain")

    def block(self, statement: ast.stmt) -> tuple[Block, int]:
        """The block that holds a statement, and its index there."""
        path = self.path(statement)
        *_, owner, found = path
        assert isinstance(found, ast.stmt)
        statements = next(suite for suite in suites(owner) if found in suite)
        return Block(owner, statements, len(path)), statements.index(found)


def suites(node: ast.AST) -> list[list[ast.stmt]]:
    """The lists of statements directly under a node, such as the two branches of an `if`."""
    lists = (value for _, value in ast.iter_fields(node) if isinstance(value, list))
    return [items for items in lists if items and isinstance(items[0], ast.stmt)]


def _identity(node: Located) -> tuple[object, ...]:
    return type(node), node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def _children(node: ast.AST, line: int) -> Iterator[ast.AST]:
    """The children that may hold a line. Positions inside f-strings are too unreliable to ask."""
    for _, value in ast.iter_fields(node):
        children = value if isinstance(value, list) else [value]
        if children and isinstance(children[0], ast.stmt):
            first = bisect_left(children, line, key=lambda child: child.end_lineno)
            children = children[first : bisect_right(children, line, key=lambda c: c.lineno) + 1]
        yield from (child for child in children if isinstance(child, ast.AST))
