"""Widen what autocast may leave in bfloat16 before NumPy, which lacks that type."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.interpreter.values import Tensor
from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.halves import may_be_half
from placefix.training.precision import AUTOCASTS
from placefix.training.program import Program
from placefix.training.reads import reads

NAME = "half-to-numpy"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    if not (program.calls(*AUTOCASTS) or any(program.uncalled(*AUTOCASTS))):
        return
    given = [
        reads(program)[call].tensor if call in reads(program) else receiver
        for call, receiver in program.method_calls("numpy")
    ]
    for call in program.calls("numpy.array", "numpy.asarray"):
        given += (a for a in call.args[:1] if set(map(type, program.values(a))) == {Tensor})
    for tensor in given:
        if may_be_half(program, tensor):
            draft = Draft(program, spelling, tensor)
            draft.append(tensor, ".float()")
            yield draft.finding("NumPy has no bfloat16", "convert to float32 first")
