"""Finds nodes by a search of the text, which spares a walk of the whole tree."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from placefix.model.changes import FunctionNode
from placefix.semantic.modules import SourceModule


def nodes_near(source: SourceModule, words: Iterable[str]) -> Iterator[tuple[ast.stmt, ast.AST]]:
    """Each node that spans a line with one of these, and the top-level statement that it is in."""
    file = source.file
    matches = (match for word in words for match in re.finditer(re.escape(word), file.text))
    lines = sorted({file.position(match.start())[0] for match in matches})
    for top in source.tree.body if lines else ():
        stack: list[ast.AST] = [top]
        while stack:
            node = stack.pop()
            if not isinstance(node, ast.stmt | ast.expr | ast.arg) or _spans_any(node, lines):
                yield top, node
                stack += ast.iter_child_nodes(node)


def _spans_any(node: ast.stmt | ast.expr | ast.arg, lines: list[int]) -> bool:
    decorators = isinstance(node, FunctionNode | ast.ClassDef) and node.decorator_list
    following = bisect_left(lines, decorators[0].lineno if decorators else node.lineno)
    return following < len(lines) and lines[following] <= (node.end_lineno or 0)
