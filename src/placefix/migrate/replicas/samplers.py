"""Give each replica its share of the data, by XLA's own count of the replicas."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument
from placefix.training.launches import START
from placefix.training.program import Program
from placefix.training.scripts import scripts_with

NAME = "samplers"
CONSEQUENCE = Consequence.CRASH

_SAMPLERS = (
    "torch.utils.data.DistributedSampler",
    "torch.utils.data.distributed.DistributedSampler",
)
_OPTIONS = {"num_replicas": "world_size", "rank": "global_ordinal"}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*_SAMPLERS):
        launched = scripts_with(program, program.calls("torch_xla.launch"))
        if program.file_of(call) not in launched - scripts_with(program, program.calls(START)):
            continue  # a process group answers both questions
        draft = Draft(program, spelling, call)
        for position, (name, query) in enumerate(_OPTIONS.items(), 1):
            given = argument(call, position, name)
            if given is None:
                draft.add_keyword(call, name, draft.spell(f"xr.{query}()"))
            elif program.called(given) != f"torch_xla.runtime.{query}":
                draft.replace(given, draft.spell(f"xr.{query}()"))
        if draft.changes:
            yield draft.finding("this sampler does not know XLA's replicas", "tell it of them")
