"""The result of `tensor.to(device)` is thrown away.

A module moves in place, but a tensor does not: `.to()` and `.cuda()` return a copy. The fix binds
the copy to the same name. Where that cannot be assigned to, or the tensor has to stay the same
object, it is moved where it is made or used instead.

```diff
 for x, y in loader:
-    x.to(device)
+    x = x.to(device)
     out = model(x)
```
"""

import ast
from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.interpreter.origins import DiscardedMove
from placefix.model.changes import Change, ReplaceAround
from placefix.model.finding import Finding, Fix, Label
from placefix.placement.causes import Cause
from placefix.placement.habits import is_bare_move
from placefix.placement.rebinding import can_be_replaced, is_assignable
from placefix.rule import Category, Rule
from placefix.rules.repairs import wording
from placefix.rules.repairs.origins import stays_on_host
from placefix.rules.repairs.uses import repair


def check(facts: Facts) -> Iterator[Finding]:
    for mismatch in facts.placement.caused_by(Cause.DISCARDED_MOVE):
        move = mismatch.culprit.discarded_move
        assert move is not None
        file = move.snapshot.file
        may_rebind = move.is_of_original and not stays_on_host(facts.placement, mismatch.culprit)
        may_rebind = may_rebind and can_be_replaced(facts.placement, mismatch.culprit, move)
        changes = (_rebind(move) if may_rebind else None) or repair(facts.placement, mismatch)
        yield Finding(
            f"the moved copy of {wording.quoted(file, move.receiver, 'a tensor')} is thrown away",
            Label(file.span(move.call), "returns a copy, and leaves the tensor on the CPU"),
            "keep the result: a tensor is not moved in place",
            wording.meeting_label(mismatch.meeting),
            Fix(tuple(changes)) if changes else None,
        )


def _rebind(move: DiscardedMove) -> list[Change] | None:
    file, targets = move.snapshot.file, []
    for call in move.siblings.elts if move.siblings else [move.call]:
        match call:
            case ast.Call(ast.Attribute(target)) if (
                is_bare_move(call) and not move.casts and is_assignable(move.snapshot, target)
            ):
                targets.append(file.code(target))
            case _:
                return None
    statement = move.snapshot.statement
    return [
        ReplaceAround(file, statement, move.siblings or move.call, f"{', '.join(targets)} = ", "")
    ]


RULE = Rule("move-discarded", Category.PLACEMENT, __doc__, check)
