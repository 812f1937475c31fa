"""`x.masked_select(mask).sum()` becomes `x.where(mask, other=0).sum()`, which has a fixed shape."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import method_of
from placefix.training.program import Program
from placefix.training.tensors import is_on_device

NAME = "masked-sum"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call, tensor in program.method_calls("masked_select"):
        total = program.call_of(program.parent[call])
        is_summed = total and method_of(total) == "sum" and not (total.args or total.keywords)
        if is_summed and len(call.args) == 1 and is_on_device(program, tensor):
            draft = Draft(program, spelling, call)
            draft.keep(call.func, tensor, after=".where")
            draft.add_keyword(call, "other", "0")
            message = "selecting by a mask leaves the device in mid-step"
            yield draft.finding(message, "add zeros for what the mask leaves out")
