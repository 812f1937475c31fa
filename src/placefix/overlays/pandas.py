"""pandas, whose tables are numpy arrays as far as devices go."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.operations import host
from placefix.interpreter.overlay import Overlay, constant
from placefix.interpreter.values import ARRAY, Value


def _table(frame: Frame, _name: str, arguments: Arguments) -> Value:
    host.require_all(frame, arguments)
    return ARRAY


OVERLAY = Overlay(
    functions={
        "pandas.DataFrame pandas.DataFrame.from_dict pandas.Series pandas.crosstab": _table,
        "pandas.read_csv pandas.read_table pandas.read_parquet": constant(ARRAY),
    }
)
