"""Finds nodes by a search of the text, which spares a walk of the whole tree."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from placefix.semantic.modules import SourceModule
from placefix.semantic.nodes import children_of

_LOCATED = (ast.stmt, ast.expr, ast.arg)


def nodes_near(
    source: SourceModule, words: Iterable[str], fragments: Iterable[str] = ()
) -> Iterator[tuple[ast.stmt, ast.AST]]:
    """Each node that spans a line with one of these, and the top-level statement that it is in."""
    file = source.file
    # The word comes first in its pattern, since `re` is quick to find only a literal start.
    patterns = [rf"{word}\b(?<!\w{word})" for word in words if word in file.text]
    patterns += (re.escape(fragment) for fragment in fragments if fragment in file.text)
    matches = (match for pattern in patterns for match in re.finditer(pattern, file.text))
    lines = sorted({file.position(match.start())[0] for match in matches})
    for top in source.tree.body if lines else ():
        stack: list[ast.AST] = [top]
        while stack:
            node = stack.pop()
            if not isinstance(node, _LOCATED) or _spans_any(node, lines):
                yield top, node
                stack += children_of(node)


def _spans_any(node: ast.stmt | ast.expr | ast.arg, lines: list[int]) -> bool:
    decorators = getattr(node, "decorator_list", None)
    following = bisect_left(lines, decorators[0].lineno if decorators else node.lineno)
    return following < len(lines) and lines[following] <= (node.end_lineno or 0)
