"""Feed meters with tensors, and read their figures only where they are used."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.analysis.training.loops import loops_running
from placefix.analysis.training.meters import feeds_meter
from placefix.analysis.training.program import Program
from placefix.analysis.training.reads import around, reads, terms, type_of
from placefix.analysis.training.sums import addition
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling
from placefix.rules.xla.deferring import leave_on_device


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for value in dict.fromkeys(around(program, read.node) for read in reads(program).values()):
        added = addition(program.statement_of(value))
        value = added.term if added and program.is_within(added.term, value) else value
        if not loops_running(program, value) or not terms(program, value):
            continue
        meter, kind = feeds_meter(program, value), type_of(program, value)
        if meter is None or kind is None:
            continue
        draft = Draft(program, spelling, value)
        leave_on_device(draft, value)
        for reader in meter.readers:
            if program.called(program.parent[reader]) not in ("builtins.float", "builtins.int"):
                is_float = kind == "float" or reader.attr in meter.ratios
                draft.wrap(reader, "float(" if is_float else "int(", ")")
        yield draft.finding("this waits for the device at every step", "give the meter the tensor")
