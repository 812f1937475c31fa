"""The loss curves and the compiles of each step, drawn in braille characters."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

from plotille import Canvas
from rich.text import Text

BLANK = "\N{BRAILLE PATTERN BLANK}"
MARGIN = 10  # for the labels of the vertical axis
LOSS_ROWS, COMPILE_ROWS = 8, 2
STYLES = {(True, False): "cyan", (False, True): "magenta", (True, True): "green"}


def loss_plot(
    original: Mapping[int, float], port: Mapping[int, float], subject: str, steps: int, width: int
) -> Text:
    curves = [
        [(step, loss) for step, loss in curve.items() if math.isfinite(loss)]
        for curve in (original, port)
    ]
    values = [loss for curve in curves for _, loss in curve]
    if len(values) < 2:
        return Text()
    low, high = min(values), max(values)
    layers = []
    for curve in curves:
        canvas = _canvas(width, LOSS_ROWS, steps, low, high)
        for start, end in pairwise(curve):
            canvas.line(*start, *end)
        layers.append(canvas.plot("\n").split("\n"))
    title = Text("Loss", "bold")
    if original:
        for name, style in zip(("original", subject, "both"), STYLES.values(), strict=True):
            title.append(f"  ⠤⠤ {name}", f"not bold {style}")
    rows = [Text("").join(map(_overlay, *pair)) for pair in zip(*layers, strict=True)]
    return _framed(title, rows, low, high, steps)


def compile_plot(compiles: Sequence[int], steps: int, width: int) -> Text:
    high = max(*compiles, 1)
    canvas = _canvas(width, COMPILE_ROWS, steps, 0, high)
    for step, number in enumerate(compiles, 1):
        if number:
            canvas.line(step, 0, step, number)
    rows = [Text(row.replace(BLANK, " "), "yellow") for row in canvas.plot("\n").split("\n")]
    return _framed(Text("Compiles", "bold"), rows, 0, high, steps)


def _canvas(width: int, rows: int, steps: int, low: float, high: float) -> Canvas:
    """A point on the upper or the right edge would fall outside, so both are a dot further out."""
    columns, span = max(width - MARGIN - 2, 10), (high - low) or abs(high) or 1
    right = steps + (steps - 1) / (2 * columns - 1)
    return Canvas(columns, rows, 1, low, right, low + span * 4 * rows / (4 * rows - 1))


def _overlay(original: str, port: str) -> Text:
    style = STYLES.get((original != BLANK, port != BLANK))
    return Text(chr(ord(original) | ord(port)), style) if style else Text(" ")


def _framed(title: Text, rows: list[Text], low: float, high: float, steps: int) -> Text:
    labels = [f"{high:.4g}", *[""] * (len(rows) - 2), f"{low:.4g}"]
    width, last = len(rows[0]), f"step {steps:,}"
    lines = [title]
    for label, row in zip(labels, rows, strict=True):
        lines.append(Text.assemble((f"{label:>{MARGIN}} {'┤' if label else '│'}", "dim"), row))
        lines[-1].rstrip()
    lines.append(Text(f"{'':{MARGIN}} └1{f' {last}':─>{width - 1}}", "dim"))
    return Text("\n").join(lines)
