"""Make a tensor on the device if the model's results are written into it during training.

On the CPU it would work, but copy each result there and compute the loss there.

```diff
-outputs = torch.zeros(steps, size)
+outputs = torch.zeros(steps, size, device=x.device)
 for t in range(steps):
     outputs[t] = self.cell(x[t])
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
from placefix.training.whereabouts import host_collectors

NAME = "move-collectors"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in host_collectors(program):
        draft = Draft(program, spelling, call)
        if device := name_device(draft):
            draft.add_keyword(call, "device", device)
        yield draft.finding("this takes results to the CPU", "make it on the device")
