"""Compares the numbers that two runs print.

A port may print less often, or other things. So only lines with the same words around their
numbers are compared, and only if both runs print them equally often.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from placefix.simulate.events import Printed
from placefix.simulate.log import Record
from placefix.verify.deviations import Deviation, Quantity, gap, relative
from placefix.verify.tolerance import Tolerance

NUMBER = re.compile(r"(?<![\w.])-?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?|nan|inf)(?!\w|\.\d)")
# Times, and what a printed tensor says about its device, type and history.
IRRELEVANT = re.compile(
    r"\d+(:\d\d)+([.,]\d+)?|[\d.]+ ?([mµu]?s|sec|seconds|min|\w*/s(ec)?)\b"
    r"|, *(device='[^']*'|grad_fn=<\w+>|dtype=torch\.\w+)"
)


def printed_deviations(
    original: Record, other: Record, tolerance: Tolerance
) -> Iterator[Deviation]:
    others, end = _by_wording(other), len(original.steps)
    for wording, lines in _by_wording(original).items():
        if len(others.get(wording, ())) != len(lines):
            continue
        for old, new in zip(lines, others[wording], strict=True):
            for column, pair in enumerate(zip(_numbers(old), _numbers(new), strict=True)):
                yield Deviation(
                    end,
                    Quantity.PRINTED,
                    f"{column} {wording}",
                    _size(*pair),
                    tolerance.printed,
                    new.position,
                    (old.text.strip(), new.text.strip()),
                )


def _by_wording(record: Record) -> dict[str, list[Printed]]:
    lines: defaultdict[str, list[Printed]] = defaultdict(list)
    for line in record.printed:
        words = NUMBER.split(IRRELEVANT.sub("", line.text))
        lines["\n".join("".join(part.split()) for part in words)].append(line)
    return lines


def _numbers(line: Printed) -> list[str]:
    return NUMBER.findall(IRRELEVANT.sub("", line.text))


def _size(one: str, other: str) -> float:
    """Rounding may have changed the last digit after the point."""
    exponent = Decimal(one).as_tuple().exponent
    slack = 1.5 * 10.0**exponent if isinstance(exponent, int) and exponent < 0 else 0
    first, second = float(one), float(other)
    return relative(max(0, gap(first, second) - slack), max(abs(first), abs(second)))
