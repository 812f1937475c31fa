"""A module keeps a tensor in a plain attribute, which `.to()` leaves behind.

The fix registers it as a buffer. `persistent=False` keeps it out of the state dict, so existing
checkpoints still load strictly. If the attribute is also assigned elsewhere or needed on the CPU,
it is moved where it is used instead. A module that puts its other tensors on the device as it is
built gets one more such move.

```diff
 def __init__(self, size):
     super().__init__()
-    self.mask = torch.ones(size, size).tril()
+    self.register_buffer("mask", torch.ones(size, size).tril(), persistent=False)
```
"""

from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.model.finding import Finding
from placefix.placement.causes import Cause
from placefix.rule import Category, Rule
from placefix.rules.repairs import wording
from placefix.rules.repairs.buffers import (
    place_like_siblings,
    register_buffers,
    repair_without_buffers,
)
from placefix.rules.repairs.uses import is_worth_reporting


def check(facts: Facts) -> Iterator[Finding]:
    for mismatch in facts.placement.caused_by(Cause.ATTRIBUTE):
        message = (
            f"`{mismatch.attribute.name}` is a plain attribute, so `.to()` leaves it on the CPU"
        )
        help = "register it as a non-persistent buffer"
        if changes := place_like_siblings(facts.placement, mismatch):
            help = wording.help_for(changes, "put it on the device, like the others")
        elif (changes := register_buffers(facts.placement, mismatch.meeting)) is None:
            changes = repair_without_buffers(facts.placement, mismatch)
            help = wording.help_for(changes, help)
            message += f" for its use {wording.where(mismatch)}"
        if is_worth_reporting(facts.placement, mismatch.meeting, changes):
            yield wording.finding(mismatch, message, "stored on the CPU here", help, changes)


RULE = Rule("attribute-not-buffer", Category.PLACEMENT, __doc__, check)
