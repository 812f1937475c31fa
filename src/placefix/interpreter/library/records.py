"""Named tuples, and `zip(*rows)`, which turns a list of them into one of lists."""

from __future__ import annotations

import re

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import leaves
from placefix.interpreter.joins import element_of
from placefix.interpreter.values import NONE, RecordType, Sequence, Unknown, Value


def define(arguments: Arguments) -> Value:
    """`collections.namedtuple(...)`."""
    names = [getattr(leaf, "value", None) for leaf in leaves(arguments.get(1) or NONE)]
    if not all(type(name) is str for name in names):
        return Unknown()
    return RecordType(tuple(re.findall(r"\w+", " ".join(map(str, names)))))


def build(fields: tuple[str, ...], arguments: Arguments) -> Sequence:
    record = Sequence([arguments.get(i, name) or Unknown() for i, name in enumerate(fields)])
    record.fields = fields
    return record


def transpose(arguments: Arguments) -> Value:
    rows = [value for value, _ in arguments.positional]
    rows += [element_of(s) or NONE if type(s) is Sequence else NONE for s in arguments.spread]
    row = element_of(Sequence(rows))
    if type(row) is not Sequence or row.items is None:
        return Unknown()
    return Sequence([Sequence(None, item) for item in row.items])
