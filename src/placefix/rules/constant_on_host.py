"""A module-level tensor is on the CPU, and a function combines it with device tensors.

Such a constant is built at import time and may have CPU callers too, so it usually stays where it
is and each use takes it to the device of the other operand. In a script that has chosen its
device by then, and uses the constant nowhere else, it is built there instead.

```diff
 LUMA = torch.tensor([0.3, 0.59, 0.11])

 def luminance(rgb):
-    return (rgb * LUMA).sum(dim=-1)
+    return (rgb * LUMA.to(rgb.device)).sum(dim=-1)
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
    for mismatch, changes in repairs(facts.placement, Cause.CONSTANT):
        message = f"a module-level CPU tensor is used on the device {wording.where(mismatch)}"
        help = wording.help_for(changes, "move it where it is used")
        yield wording.finding(mismatch, message, "created on the CPU here", help, changes)


RULE = Rule("constant-on-host", Category.PLACEMENT, __doc__, check)
