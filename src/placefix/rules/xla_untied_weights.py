"""Tied weights come apart in the move to XLA.

The move makes a new parameter for each name, and the two then train separately.

```diff
 model.head.weight = model.embed.weight
 model.to(device)
+model.head.weight = model.embed.weight  # the move to XLA unties them
```
"""

from placefix.migrate.xla import on_xla, tied_weights
from placefix.rule import Category, Rule

check = on_xla(tied_weights)


RULE = Rule("xla-untied-weights", Category.XLA, __doc__, check)
