"""The result of `tensor.to(device)` is thrown away.

A module moves in place, but a tensor does not: `.to()` and `.cuda()` return a copy. The fix binds
the copy to the same name.

```diff
 for x, y in loader:
-    x.to(device)
+    x = x.to(device)
     out = model(x)
```
"""

import ast
from collections.abc import Iterator

from placefix.analysis.causes import Cause
from placefix.analysis.facts import Facts
from placefix.model.changes import Change, Wrap
from placefix.model.finding import Finding, Fix, Label
from placefix.rules.repairs import wording
from placefix.rules.repairs.origins import stays_on_host
from placefix.rules.repairs.uses import repair


def check(facts: Facts) -> Iterator[Finding]:
    for mismatch in facts.caused_by(Cause.DISCARDED_MOVE):
        move = mismatch.culprit.discarded_move
        assert move is not None
        file, changes = move.scope.file, None
        is_assignable = isinstance(move.receiver, ast.Name | ast.Attribute | ast.Subscript)
        if is_assignable and move.is_of_original and not stays_on_host(mismatch.culprit):
            changes = [Wrap(file, move.call, f"{file.code(move.receiver)} = ", "")]
        edits: list[Change] | None = list(changes) if changes else repair(facts, mismatch.meeting)
        yield Finding(
            f"the moved copy of {wording.quoted(file, move.receiver, 'a tensor')} is thrown away",
            Label(file.span(move.call), "returns a copy, and leaves the tensor on the CPU"),
            "keep the result: a tensor is not moved in place",
            wording.meeting_label(mismatch.meeting),
            Fix(tuple(edits)) if edits else None,
        )
