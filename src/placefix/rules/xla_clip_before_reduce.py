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

from placefix.rules.xla import clip_before_reduce, on_xla

check = on_xla(clip_before_reduce)
