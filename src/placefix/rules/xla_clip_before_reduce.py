"""Gradients are clipped before `xm.optimizer_step` reduces them.

On several devices, clipping the norm then drops the reduction from the graph, and each replica
trains alone.

```diff
+xm.reduce_gradients(optimizer)
 nn.utils.clip_grad_norm_(model.parameters(), 1.0)
-xm.optimizer_step(optimizer)
+optimizer.step()
```
"""

from placefix.migrate.xla import clip_before_reduce, on_xla
from placefix.rule import Category, Rule

check = on_xla(clip_before_reduce)


RULE = Rule("xla-clip-before-reduce", Category.XLA, __doc__, check)
