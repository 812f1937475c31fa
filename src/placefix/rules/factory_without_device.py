"""A tensor factory has no `device=`, and its result meets a tensor on another device.

`torch.zeros`, `torch.arange`, `torch.tensor` and the rest build on the CPU unless told otherwise.
The fix names a device that is already in scope, or else that of a tensor which is sure to exist
at that line. Factories whose results are combined move together. If the result is also needed on
the CPU, it is moved only where the two meet.

```diff
 def forward(self, ids):
-    positions = torch.arange(ids.size(1))
+    positions = torch.arange(ids.size(1), device=ids.device)
     return self.words(ids) + self.places(positions)
```
"""

from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.model.finding import Finding
from placefix.placement.causes import Cause
from placefix.rule import Category, Rule
from placefix.rules.repairs import wording
from placefix.rules.repairs.uses import repairs


def check(facts: Facts) -> Iterator[Finding]:
    for mismatch, changes in repairs(facts.placement, Cause.FACTORY):
        factory = wording.callee(mismatch.culprit.snapshot.file, mismatch.culprit.node)
        message = f"{factory} builds on the CPU, but its result is used on the device"
        help = wording.help_for(changes, "build it on the device")
        yield wording.finding(mismatch, message, "created on the CPU here", help, changes)


RULE = Rule("factory-without-device", Category.PLACEMENT, __doc__, check)
