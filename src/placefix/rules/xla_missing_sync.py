"""A training or evaluation loop on XLA never syncs.

XLA records operations until a sync runs them. Without one, each step replays all earlier steps
in a new and larger graph, which has to be compiled.

```diff
 for x, y in batches:
     loss_of(model(x), y).backward()
     xm.optimizer_step(optimizer)
+    torch_xla.sync()
```
"""

from placefix.migrate.xla import missing_sync, on_xla
from placefix.rule import Category, Rule

check = on_xla(missing_sync)


RULE = Rule("xla-missing-sync", Category.XLA, __doc__, check)
