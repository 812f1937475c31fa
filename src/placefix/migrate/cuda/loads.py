"""Load saved tensors onto the CPU, so that a file written on a GPU can be read without one.

`load_state_dict` copies them to wherever the model is.

```diff
-model.load_state_dict(torch.load("best.pt"))
+model.load_state_dict(torch.load("best.pt", map_location="cpu"))
```
"""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, method_of
from placefix.training.program import Program
from placefix.training.provenance import provenance
from placefix.training.saving import holds_device_tensors, holds_module
from placefix.training.sources import inputs_of

NAME = "map-loads"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    saved = filter(None, (argument(call, 0, "obj") for call in program.calls("torch.save")))
    saves_from_device = any(
        holds_module(program, part)
        or holds_device_tensors(program, part)
        or method_of(part) == "state_dict"
        for whole in saved
        for part in provenance(program, whole)
    )
    states = (state for call, _ in program.method_calls("load_state_dict") for state in call.args)
    restored = {source for state in states for source in inputs_of(program, state)}
    for call in program.calls("torch.load"):
        is_plain = len(call.args) < 2 and all(
            option.arg not in ("map_location", None) for option in call.keywords
        )
        is_moved = method_of(program.call_of(program.parent[call]) or call) == "to"
        if is_plain and (saves_from_device or is_moved or call in restored):
            draft = Draft(program, spelling, call)
            draft.add_keyword(call, "map_location", draft.spell('"cpu"'))
            yield draft.finding("a file saved on a GPU needs one to load", "load it onto the CPU")
