"""A function returns a tensor that it built on the CPU, and the caller uses it on the device.

If the function receives a tensor on that device, its factories take the device from there.
Otherwise it gets a `device=None` parameter, which is threaded through every level of callers;
callers that do not pass it still get CPU tensors. Where the signature cannot change (an override,
a decorator, `**kwargs`, a name clash), the result is moved after the call.

```diff
-def sinusoids(length):
-    return torch.arange(length).sin()
+def sinusoids(length, device=None):
+    return torch.arange(length, device=device).sin()

 def encode(x):
-    return x + sinusoids(x.size(-1))
+    return x + sinusoids(x.size(-1), device=x.device)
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
    for mismatch, changes in repairs(facts.placement, Cause.HELPER):
        function = mismatch.culprit.snapshot.function
        helper = f"`{function.name}`" if function else "a helper"
        message = f"{helper} returns a CPU tensor that is used on the device"
        help = wording.help_for(changes, f"tell {helper} which device to build on")
        yield wording.finding(mismatch, message, "created on the CPU here", help, changes)


RULE = Rule("helper-without-device", Category.PLACEMENT, __doc__, check)
