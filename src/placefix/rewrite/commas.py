"""Adds to and removes from a bracketed list in the layout that it already has."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar, cast

import libcst as cst

Space = cst.BaseParenthesizableWhitespace
Entry = cst.Arg | cst.Param | cst.ParamSlash | cst.ParamStar | cst.BaseDictElement
Item = TypeVar("Item", bound=Entry)

NO_SPACE = cst.SimpleWhitespace("")
ONE_SPACE = cst.SimpleWhitespace(" ")

# Where libcst keeps the space that follows an item without a comma.
_SPACE_FIELD: dict[type[cst.CSTNode], str] = {
    cst.Arg: "whitespace_after_arg",
    cst.Param: "whitespace_after_param",
    cst.ParamSlash: "whitespace_after",
}


@dataclass
class CommaList(Generic[Item]):
    """`spaces[i]` comes before `items[i]`, and the last one before the closing bracket."""

    items: list[Item]
    spaces: list[Space]
    trailing_comma: bool

    @classmethod
    def of(cls, opening: Space, items: list[Item]) -> CommaList[Item]:
        spaces = [opening, *map(_space_after, items)]
        return cls(items, spaces, bool(items) and _comma(items[-1]) is not None)

    def insert(self, index: int, item: Item) -> None:
        here, separator = self.spaces[index], self._separator()
        if index < len(self.items) or not self.items:
            spaces = [here, separator if self.items else NO_SPACE]
        elif isinstance(separator, cst.SimpleWhitespace):
            spaces = [separator, here]
        elif isinstance(here, cst.ParenthesizedWhitespace):
            # The comment at the end of the last item's line stays with that item.
            line_end = cst.TrailingWhitespace(newline=here.first_line.newline)
            spaces = [
                separator.with_changes(first_line=here.first_line),
                here.with_changes(first_line=line_end),
            ]
        else:
            spaces = [separator, here]
        self.items.insert(index, item)
        self.spaces[index : index + 1] = spaces

    def remove(self, index: int) -> None:
        before, after = self.spaces[index : index + 2]
        del self.items[index]
        if _has_comment(before) and not isinstance(after, cst.ParenthesizedWhitespace):
            space = before
        elif _has_comment(before) or _has_comment(after):
            space = _with_comments_of_both(before, after)
        elif not self.items:
            space = NO_SPACE
        elif index == len(self.items):
            space = after
        else:
            space = after if index and isinstance(after, cst.ParenthesizedWhitespace) else before
        self.spaces[index : index + 2] = [space]

    def build(self) -> tuple[Space, list[Item]]:
        """Return the space after the opening bracket, and the items with their commas."""
        items = []
        for number, (item, space) in enumerate(zip(self.items, self.spaces[1:], strict=True), 1):
            changes: dict[str, object] = {"comma": cst.MaybeSentinel.DEFAULT}
            if number < len(self.items) or self.trailing_comma:
                comma = _comma(item) or cst.Comma()
                changes["comma"], space = comma.with_changes(whitespace_after=space), NO_SPACE
            if field := _SPACE_FIELD.get(type(item)):
                changes[field] = space
            items.append(cast(Item, item.with_changes(**changes)))
        return self.spaces[0], items

    def _separator(self) -> Space:
        """A new line where each item has its own, and otherwise what follows the commas."""
        between = self.spaces[1:-1] or (self.spaces[:1] if self.trailing_comma else [])
        breaks = [space for space in between if isinstance(space, cst.ParenthesizedWhitespace)]
        last_two_break = all(space in breaks for space in between[-2:])
        if breaks and last_two_break:
            line_end = cst.TrailingWhitespace(newline=breaks[-1].first_line.newline)
            return breaks[-1].with_changes(first_line=line_end, empty_lines=())
        tight = len(self.items) > 1 and all(space.empty for space in between)
        return NO_SPACE if tight else ONE_SPACE


def _comma(item: Entry) -> cst.Comma | None:
    return item.comma if isinstance(item.comma, cst.Comma) else None


def _space_after(item: Entry) -> Space:
    own: Space = NO_SPACE
    match item:
        case (
            cst.Arg(whitespace_after_arg=space)
            | cst.Param(whitespace_after_param=space)
            | cst.ParamSlash(whitespace_after=space)
        ):
            own = space
    comma = _comma(item)
    return comma.whitespace_after if comma and own.empty else own


def _has_comment(space: Space) -> bool:
    if not isinstance(space, cst.ParenthesizedWhitespace):
        return False
    return bool(space.first_line.comment) or any(line.comment for line in space.empty_lines)


def _with_comments_of_both(before: Space, after: Space) -> Space:
    assert isinstance(after, cst.ParenthesizedWhitespace)
    if not isinstance(before, cst.ParenthesizedWhitespace):
        return after
    orphan = cst.EmptyLine(whitespace=before.last_line, comment=after.first_line.comment)
    lines = [*before.empty_lines, *([orphan] if orphan.comment else []), *after.empty_lines]
    return after.with_changes(first_line=before.first_line, empty_lines=lines)
