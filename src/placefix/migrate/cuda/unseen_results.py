"""Bring a result to the CPU for `.numpy()`, where it passed code that placefix cannot follow.

```diff
-scores = library.smooth(model(x)).numpy()
+scores = library.smooth(model(x)).cpu().numpy()
```
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import keyword, method_of
from placefix.training.host_only import is_in_dataset
from placefix.training.program import Program
from placefix.training.sources import inputs_of
from placefix.training.tensors import is_on_device
from placefix.training.whereabouts import is_on_host, runs_on_device

NAME = "fetch-results"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call, tensor in program.method_calls("numpy"):
        is_fetched = keyword(call, "force") or "cpu" in map(method_of, program.within(tensor))
        if is_fetched or is_on_host(program, tensor) or is_in_dataset(program, call):
            continue
        inputs = (node for node in inputs_of(program, tensor) if isinstance(node, ast.expr))
        if any(is_on_device(program, node) or runs_on_device(program, node) for node in inputs):
            draft = Draft(program, spelling, tensor)
            draft.append(tensor, ".cpu()")
            yield draft.finding("this may be on the device", "bring it to the CPU for numpy")
