"""A running sum on XLA keeps the autograd graph of every step.

```diff
-total += loss
+total += loss.detach()
```
"""

from placefix.migrate.xla import on_xla, sum_with_graph
from placefix.rule import Category, Rule

check = on_xla(sum_with_graph)


RULE = Rule("xla-sum-with-graph", Category.XLA, __doc__, check)
