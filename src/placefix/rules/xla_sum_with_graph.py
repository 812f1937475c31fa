"""A running sum on XLA keeps the autograd graph of every step.

```diff
-total += loss
+total += loss.detach()
```
"""

from placefix.rules.xla import on_xla, sum_with_graph

check = on_xla(sum_with_graph)
