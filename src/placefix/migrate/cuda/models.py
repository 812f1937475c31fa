"""Move each model that is trained or restored, before its optimizer is built.

A model that gets new layers after it is built is moved once it has them all.

```diff
+device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
-model = Net()
+model = Net().to(device)
 optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
```
"""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.cuda.spelling import name_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.learners import end_of_chain, last_alteration, unmoved_models
from placefix.training.program import Program

NAME = "move-models"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in unmoved_models(program):
        draft = Draft(program, spelling, call)
        device, alteration = name_device(draft), last_alteration(program, call)
        if device and alteration:
            holder, statement = alteration
            draft.insert("after", statement, f"{program.code(holder)}.to({device})")
        elif device:
            draft.append(end_of_chain(program, call), f".to({device})")
        yield draft.finding("this model stays on the CPU", "move it to the device")
