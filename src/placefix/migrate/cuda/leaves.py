"""Make tensors that get gradients on the device, so that they stay leaves.

`torch.randn(3, requires_grad=True).to(device)` would be a copy that never gets a `.grad`.

```diff
-w = torch.randn(3, requires_grad=True)
+w = torch.randn(3, requires_grad=True, device=device)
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
from placefix.semantic.nodes import keyword
from placefix.torchapi.creation import FACTORIES
from placefix.training.leaves import host_leaves
from placefix.training.program import Program

NAME = "move-leaves"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for tensor in host_leaves(program):
        draft = Draft(program, spelling, tensor)
        if device := name_device(draft):
            _make_on(draft, tensor, device)
        yield draft.finding("this tensor gets its gradients on the CPU", "make it on the device")


def _make_on(draft: Draft, tensor: ast.expr, device: str) -> None:
    if isinstance(tensor, ast.Call) and _takes_a_device(draft.program, tensor):
        draft.add_keyword(tensor, "device", device)
    elif isinstance(tensor, ast.Call) and (wish := keyword(tensor, "requires_grad")):
        draft.remove_argument(tensor, wish)
        draft.append(tensor, f".to({device}).requires_grad_()")
    else:
        draft.append(tensor, f".to({device})")


def _takes_a_device(program: Program, call: ast.Call) -> bool:
    """A CPU generator draws only on the CPU, and `**options` may hold a device."""
    given = {option.arg for option in call.keywords}
    return program.called(call) in FACTORIES and given.isdisjoint(("generator", "device", None))
