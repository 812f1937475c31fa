"""A loop on XLA reads a value at every step, only to sum, collect or show it.

A read before the step's sync runs a graph of its own, and every read makes the host wait. Sums
and lists stay on the device until the loop ends, and reports become step closures. A value that
steers the program is left alone.

```diff
-total = 0.0
+total = torch.zeros((), device=device)
 for x, y in pl.MpDeviceLoader(loader, device):
     ...
-    total += loss.item()
+    total += loss.detach()
+total = total.item()
```
"""

from placefix.migrate.xla import (
    bookkeeping,
    collected_reads,
    meters,
    named_read,
    on_xla,
    returned_read,
    running_sum,
    step_closure,
    stored_reads,
)
from placefix.rule import Category, Rule
from placefix.training.syncs import spans_before_a_sync

# In a loop that does not sync, the read is what ends each graph.
check = on_xla(
    returned_read,
    named_read,
    meters,
    running_sum,
    collected_reads,
    stored_reads,
    bookkeeping,
    step_closure,
    where=lambda program, span: span in spans_before_a_sync(program),
)


RULE = Rule("xla-step-read", Category.XLA, __doc__, check)
