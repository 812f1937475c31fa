"""Make a tensor of a numpy array that is combined with a device tensor, as only the CPU allows.

```diff
-error = prediction - targets
+error = prediction - torch.as_tensor(targets, device=device)
```
"""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.cuda.spelling import name_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.program import Program
from placefix.training.whereabouts import arrays_beside_the_device

NAME = "convert-arrays"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for array in arrays_beside_the_device(program):
        draft = Draft(program, spelling, array)
        if device := name_device(draft):
            draft.wrap(array, draft.spell("torch.as_tensor("), f", device={device})")
        yield draft.finding("this numpy array meets a device tensor", "make a tensor of it")
