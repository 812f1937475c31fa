"""Inserts, replaces and deletes the statements of one block."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from placefix.rewrite.clauses import is_elif
from placefix.rewrite.code import adapt, comments, is_definition, is_simple, lines_inside_strings
from placefix.rewrite.comments import first_line_about, is_comment, last_line_inside
from placefix.rewrite.document import Block, Document
from placefix.rewrite.piece import Piece, Refusal, Slot, difference

_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass
class BlockEdit:
    """What happens to a block, by the index of the statement. An empty code is a blank line."""

    document: Document
    block: Block
    before: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    after: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    replaced: dict[int, str | None] = field(default_factory=dict)  # None: deleted
    with_comments: set[int] = field(default_factory=set)  # of the deleted ones
    moved: dict[int, int] = field(default_factory=dict)  # the statement that each goes after

    def insert(self, index: int, side: str, code: str) -> None:
        if side == "before" and index == 0 and has_docstring(self.block.owner):
            side = "after"
        (self.before if side == "before" else self.after)[index].append(code.strip("\n"))

    def pieces(self) -> Iterator[Piece]:
        statements = self.block.statements
        if is_elif(self.document, statements[0]):
            raise Refusal("an `elif` is not a statement of its own")
        for index, neighbour in sorted(self.moved.items()):
            self.after[neighbour].append(self._moving_text(index))
        survivors = [code for code in self.replaced.values() if code is not None]
        emptied = len(self.replaced) == len(statements) and not survivors
        if emptied and not (self.before or self.after or isinstance(self.block.owner, ast.Module)):
            self.replaced[0] = "pass"
        for index, codes in list(self.before.items()):
            # Code that fills one gap from both sides would be padded twice.
            if self.after.get(index - 1) and codes and is_definition(codes[0]):
                self.after[index - 1] += self.before.pop(index)
        touched = {*self.before, *self.after, *self.replaced}
        for row in self._rows():
            if not touched.isdisjoint(row):
                yield from self._edit_row(row)

    def _moving_text(self, index: int) -> str:
        """A statement's lines and the comments that go with it, at the left margin."""
        document, statement = self.document, self.block.statements[index]
        if range(index, index + 1) not in self._rows():
            raise Refusal("it shares a line with another statement")
        indent = document.indent(statement.lineno)
        last = last_line_inside(document, document.line_of(self._end(index)), indent)
        lines = [document.line(n).rstrip("\r\n") for n in range(self._first_line(index), last + 1)]
        literal = lines_inside_strings("\n".join(lines))
        return "\n".join(
            line if number in literal else line.removeprefix(indent)
            for number, line in enumerate(lines, start=1)
        )

    def _rows(self) -> Iterator[range]:
        """The indices of the statements, by logical line."""
        statements, first = self.block.statements, 0
        for index, (left, right) in enumerate(pairwise(statements), start=1):
            apart = right.lineno - (left.end_lineno or 0)
            if apart > 1 or (apart and self.document.starts_line(self.document.start(right))):
                yield range(first, index)
                first = index
        yield range(first, len(statements))

    def _edit_row(self, row: range) -> Iterator[Piece]:
        document, statements = self.document, self.block.statements
        start, end = document.start(statements[row[0]]), self._end(row[-1])
        before, after = self.before.get(row[0], []), self.after.get(row[-1], [])
        inside = [code for index in row for code in self._codes_inside(row, index)]
        keeps_line = all(map(is_simple, inside)) and not comments(self._lost_text(row))
        indent = document.indent(document.line_of(start))
        if not document.starts_line(start):  # `if x: y`
            indent = self._header_indent() + document.indent_unit
            if before or after or not keeps_line:
                yield self._break_after_header(start, before, indent)
        elif before:
            yield self._lines_before(row[0], before, indent)

        if not inside and all(index in self.replaced for index in row):
            yield from self._delete_lines(row, start, end, indent)
        else:
            separator = "; " if keeps_line else document.newline + indent
            yield from self._edit_within(row, separator, indent)
        if after:
            yield self._lines_after(row[-1], after, indent)

    def _end(self, index: int) -> int:
        return self.document.file.span(self.block.statements[index]).end

    def _text(self, index: int) -> str:
        start = self.document.start(self.block.statements[index])
        return self.document.file.text[start : self._end(index)]

    def _lost_text(self, row: range) -> str:
        return "\n".join(self._text(index) for index in row if index in self.replaced)

    def _codes_inside(self, row: range, index: int) -> list[str]:
        """The new code that goes in the place of, or between, the statements of a row."""
        before = self.before.get(index, []) if index != row[0] else []
        after = self.after.get(index, []) if index != row[-1] else []
        return [code for code in [*before, self.replaced.get(index), *after] if code]

    def _header_indent(self) -> str:
        owner = self.block.owner
        header = owner.pattern if isinstance(owner, ast.match_case) else owner
        if isinstance(header, ast.stmt | ast.ExceptHandler | ast.pattern):
            return self.document.indent(header.lineno)
        return self.document.indent(1)

    def _break_after_header(self, start: int, codes: Sequence[str], indent: str) -> Piece:
        colon = self.document.file.text.rindex(":", 0, start) + 1
        text = self.document.newline + self._lines(codes, indent) + indent
        return Piece(colon, start, text, Slot.STATEMENT_START, self.block.depth)

    def _edit_within(self, row: range, separator: str, indent: str) -> Iterator[Piece]:
        """Rewrite the gaps between the statements that stay."""
        document, text = self.document, self.document.file.text
        position, parts = document.start(self.block.statements[row[0]]), []
        for index in row:
            if index != row[0]:
                parts += self.before.get(index, [])
            if index in self.replaced:
                code = self.replaced[index] or ""
                parts += [kept for kept in comments(self._text(index)) if kept not in code]
                parts += [code] if code else []
            else:
                start = document.start(self.block.statements[index])
                if len(parts) > 1 or "" not in parts or separator != "; " or self.replaced:
                    gap = separator.join(adapt(document, part, indent) for part in [*parts, ""])
                    yield from difference(position, text[position:start], gap)
                position, parts = self._end(index), [""]
            if index != row[-1]:
                parts += self.after.get(index, [])
        gap = separator.join(adapt(document, part, indent) for part in parts)
        if position < self._end(row[-1]):
            yield Piece(position, self._end(row[-1]), gap)

    def _delete_lines(self, row: range, start: int, end: int, indent: str) -> Iterator[Piece]:
        document = self.document
        first, last = document.line_of(start), document.line_of(end)
        if self.with_comments.issuperset(row) and document.starts_line(start):
            first, last = self._first_line(row[0]), last_line_inside(document, last, indent)
            stop, kept = document.line_start(last + 1), ""
        else:
            stop = document.line_start(last + 1)
            kept = self._lines(comments(document.file.text[start:stop]), indent)
        if not document.starts_line(start):  # its header's line was broken for new statements
            yield Piece(start, stop, "")
            return
        yield Piece(document.line_start(first), stop, kept)
        if not (kept or self.before.get(row[0]) or self.after.get(row[-1])):
            spare = self._spare_blank_lines(row[0], first, last)
            yield Piece(stop, document.line_start(last + 1 + spare), "")

    def _first_line(self, index: int) -> int:
        """Where a deletion starts: at the comment above, if all that it introduces goes too."""
        document, statements = self.document, self.block.statements
        line = document.line_of(document.start(statements[index]))
        for later in range(index, len(statements)):
            if later not in self.with_comments or self.before.get(later) or self.after.get(later):
                return line
            below = document.line_of(self._end(later)) + 1
            if document.blank_lines(below, 1) or is_comment(document, below):
                break
        floor = document.line_of(self._end(index - 1)) if index else 0
        return max(first_line_about(document, line), min(floor + 1, line))

    def _spare_blank_lines(self, index: int, first: int, last: int) -> int:
        """How many of the blank lines below deleted ones would only widen the gap above."""
        statements = self.block.statements
        while self.replaced.get(index - 1, "") is None:
            if statements[index - 1].end_lineno != first - 1:
                break
            index -= 1
            first = self._first_line(index)
        below = self.document.blank_lines(last + 1, 1)
        opens_block = index == 0 and not is_comment(self.document, first - 1)
        closes_block = last >= (statements[-1].end_lineno or 0)
        if opens_block and not closes_block and not self.before.get(0):
            return below
        return min(below, self.document.blank_lines(first - 1, -1))

    def _lines_before(self, index: int, codes: Sequence[str], indent: str) -> Piece:
        document, statements = self.document, self.block.statements
        line = document.line_of(document.start(statements[index]))
        # Comments right above a statement are about it, unless they open the file.
        top = line
        floor = (statements[index - 1].end_lineno or 0) if index else 0
        while top - 1 > floor and document.line(top - 1).startswith(indent + "#"):
            top -= 1
        line = top if top > 1 else line
        above = self._blanks(codes[0], None) if index else 0
        below = self._blanks(codes[-1], statements[index])
        padded = [""] * (above - document.blank_lines(line - 1, -1)) + [*codes] + [""] * below
        offset = document.line_start(line)
        text = self._lines(padded, indent)
        return Piece(offset, offset, text, Slot.STATEMENT_START, self.block.depth)

    def _lines_after(self, index: int, codes: Sequence[str], indent: str) -> Piece:
        document, statements = self.document, self.block.statements
        line = last_line_inside(document, document.line_of(self._end(index)), indent) + 1
        following = statements[index + 1] if index + 1 < len(statements) else None
        below = self._blanks(codes[-1], following) if following else 0
        padded = [""] * self._blanks(codes[0], statements[index]) + [*codes]
        text = self._lines(padded + [""] * (below - document.blank_lines(line, 1)), indent)
        offset = document.line_start(line)
        ends_file_midline = not document.file.text[:offset].endswith(("\n", "\r"))
        if ends_file_midline and self.replaced.get(index, "") is not None:
            text = document.newline + text.removesuffix(document.newline)
        return Piece(offset, offset, text, Slot.STATEMENT_END, self.block.depth)

    def _blanks(self, code: str, neighbour: ast.stmt | None) -> int:
        """How many blank lines belong between new code and its neighbour."""
        if not (is_definition(code) or isinstance(neighbour, _DEFINITIONS)):
            return 0
        return 2 if isinstance(self.block.owner, ast.Module) else 1

    def _lines(self, codes: Sequence[str], indent: str) -> str:
        lines = list(codes[:1])
        for right in codes[1:]:
            if right and (left := next(filter(None, reversed(lines)), "")):
                wanted = max(self._blanks(left, None), self._blanks(right, None))
                lines += [""] * (wanted - len(list(takewhile("".__eq__, reversed(lines)))))
            lines.append(right)
        return "".join(
            (code and indent + adapt(self.document, code, indent)) + self.document.newline
            for code in lines
        )


def has_docstring(node: ast.AST) -> bool:
    return (
        isinstance(node, _DEFINITIONS | ast.Module) and ast.get_docstring(node, False) is not None
    )
