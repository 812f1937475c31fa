"""A module keeps a distribution that was built from CPU tensors, which `.to()` leaves behind.

A distribution has no `.to()`. The fix registers its tensors as non-persistent buffers, and builds
it from them in a property of the same name.

```diff
 def __init__(self, size):
     super().__init__()
-    self.prior = Normal(torch.zeros(size), 1.0)
+    self.register_buffer("prior_loc", torch.zeros(size), persistent=False)
+
+@property
+def prior(self):
+    return Normal(self.prior_loc, 1.0)
```
"""

from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.model.finding import Finding
from placefix.placement.causes import Cause
from placefix.rule import Category, Rule
from placefix.rules.repairs import wording
from placefix.rules.repairs.buffers import rebuild_from_buffers


def check(facts: Facts) -> Iterator[Finding]:
    for mismatch in facts.placement.caused_by(Cause.DISTRIBUTION):
        yield wording.finding(
            mismatch,
            f"the distribution `{mismatch.attribute.name}` stays on the CPU when its module moves",
            "built from CPU tensors here",
            "keep its tensors as buffers, and build it from them when it is used",
            rebuild_from_buffers(facts.placement, mismatch.attribute),
        )


RULE = Rule("distribution-on-host", Category.PLACEMENT, __doc__, check)
