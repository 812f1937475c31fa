"""Move each batch where the loop takes it up, and leave the data set on the CPU.

```diff
 for images, labels in loader:
+    images, labels = images.to(device), labels.to(device)
     loss = criterion(model(images), labels)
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
from placefix.training.host_batches import batch_slices, host_batches
from placefix.training.program import Program

NAME = "move-batches"
CONSEQUENCE = Consequence.CRASH

_MOST_IN_A_LINE = 3


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for batch in host_batches(program):
        draft = Draft(program, spelling, batch.variables[0])
        if device := name_device(draft):
            code = _moves([variable.id for variable in batch.variables], device)
            if batch.move:
                draft.replace(batch.move, code)
            elif isinstance(batch.statement, ast.For):
                draft.insert("before", batch.statement.body[0], code)
            else:
                draft.insert("after", batch.statement, code)
            yield draft.finding("this batch is on the CPU", "move it to the device")
    for piece in batch_slices(program):
        draft = Draft(program, spelling, piece)
        if device := name_device(draft):
            draft.append(piece, f".to({device})")
            yield draft.finding("this batch is on the CPU", "move it to the device")


def _moves(names: list[str], device: str) -> str:
    lines = [names] if len(names) <= _MOST_IN_A_LINE else [[name] for name in names]
    return "\n".join(
        f"{', '.join(line)} = {', '.join(f'{name}.to({device})' for name in line)}"
        for line in lines
    )
