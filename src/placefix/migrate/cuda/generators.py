"""Draw on the CPU where the script passes a generator, which works only there.

```diff
-token = torch.multinomial(probabilities, 1, generator=seeded)
+token = torch.multinomial(probabilities.cpu(), 1, generator=seeded).to(device)
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.cuda.spelling import name_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import attribute_name, keyword
from placefix.training.program import Program
from placefix.training.tensors import is_on_device, operation

NAME = "cpu-generators"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.every(ast.Call):
        name, operands = operation(program, call) if keyword(call, "generator") else ("", [])
        if not (on_device := [one for one in operands if is_on_device(program, one)]):
            continue
        draft = Draft(program, spelling, call)
        is_read = attribute_name(program.parent[call]) in ("item", "tolist", "numpy", "cpu")
        if not name.endswith("_") and (device := name_device(draft)):
            for operand in on_device:
                draft.append(operand, ".cpu()")
            draft.append(call, "" if is_read else f".to({device})")
        yield draft.finding("a CPU generator cannot draw on the device", "draw on the CPU")
