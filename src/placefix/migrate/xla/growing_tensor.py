"""Join the pieces of a tensor once, rather than at every step."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.scopes import claim_name
from placefix.source.file import Located
from placefix.training.collections import growing_tensors
from placefix.training.generation import generation
from placefix.training.program import Program
from placefix.training.tensors import is_fresh

NAME = "growing-tensor"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for growth in growing_tensors(program):
        if generation(program, growth):
            continue
        call, piece, loop = growth.call, growth.piece, program.statement_of(growth.loop.node)
        draft, whole = Draft(program, spelling, call), program.code(growth.whole)
        if growth.can_be_joined_later(program):
            name = claim_name(program, program.scope_of(loop), f"{whole}_pieces")
            options: list[Located] = [*call.args[1:], *call.keywords]
            given = ", ".join([f"[{whole}, *{name}]", *map(program.code, options)])
            copy = "" if is_fresh(program, piece) else ".clone()"
            draft.insert("before", loop, f"{name} = []")
            draft.keep(program.statement_of(call), piece, f"{name}.append(", f"{copy})")
            draft.insert("after", loop, f"{whole} = {program.code(call.func)}({given})")
        yield draft.finding(
            "this tensor has a new shape at every step, and XLA compiles for each shape",
            "write into a tensor of the final size, and mask the part that is still empty",
        )
