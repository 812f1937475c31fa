"""Runs a libcst transformer on the skeleton of a fragment and returns what it changed.

The skeleton is the fragment with each subexpression replaced by a name. So libcst parses a few
tokens however large or deep the code is, and edits inside the subexpressions compose with ours.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import libcst as cst

from placefix.rewrite.piece import Piece, Refusal, difference
from placefix.source.file import Span

_HOLE = re.compile(r"__hole_(\d+)__")


def hole(index: int) -> str:
    return f"__hole_{index}__"


def skeleton(fragment: Span, holes: Sequence[Span]) -> str:
    text, parts, position = fragment.file.text, [], fragment.start
    for index, span in enumerate(holes):
        parts += [text[position : span.start], hole(index)]
        position = span.end
    return "".join(parts) + text[position : fragment.end]


def transform(
    fragment: Span,
    holes: Sequence[Span],
    transformer: cst.CSTTransformer,
    context: tuple[str, str],
) -> list[Piece]:
    """`holes` are in source order, and `context` is what makes the fragment a statement."""
    prefix, suffix = context
    source = prefix + skeleton(fragment, holes) + suffix
    try:
        module = cst.parse_module(source)
        if module.code != source or len(_HOLE.findall(source)) != len(holes):
            raise Refusal("its layout would not be kept")
        result = module.visit(transformer).code
    except (cst.ParserSyntaxError, cst.CSTValidationError):
        raise Refusal("libcst cannot edit it") from None

    *parts, last_gap = _HOLE.split(result.removeprefix(prefix).removesuffix(suffix))
    text, pieces, position = fragment.file.text, [], fragment.start
    for gap, index in zip(parts[::2], parts[1::2], strict=True):
        kept = holes[int(index)]
        pieces += difference(position, text[position : kept.start], gap)
        position = kept.end
    return pieces + difference(position, text[position : fragment.end], last_gap)
