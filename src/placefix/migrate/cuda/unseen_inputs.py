"""Move a model's input that comes from code which placefix cannot follow.

In a script that had no device, whatever does not come from a model is on the CPU. An operand that
may or may not be a scalar is moved too.

```diff
 x, y = library.next_batch()
-loss = criterion(model(x), y)
+loss = criterion(model(x.to(device)), y.to(device))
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
from placefix.training.learners import is_in_model
from placefix.training.program import Program
from placefix.training.tensors import is_loss, is_on_device
from placefix.training.whereabouts import is_unplaced_tensor, possible_scalars, runs_on_device

NAME = "move-inputs"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for tensor in (*_unplaced_inputs(program), *possible_scalars(program)):
        draft = Draft(program, spelling, tensor)
        if device := name_device(draft):
            draft.append(tensor, f".to({device})")
        yield draft.finding("nothing moves this tensor", "move it to the device")


def _unplaced_inputs(program: Program) -> Iterator[ast.expr]:
    for call in program.every(ast.Call):
        is_needed = runs_on_device(program, call.func) or (
            is_loss(program, call) and any(is_on_device(program, given) for given in call.args)
        )
        if is_needed and not is_in_model(program, call):
            yield from (given for given in call.args if is_unplaced_tensor(program, given))
