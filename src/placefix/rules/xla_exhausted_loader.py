"""A per-device loader is made once and iterated in every epoch.

It yields nothing from the second pass on, although its `len()` stays the same.

```diff
-batches = pl.ParallelLoader(loader, [device]).per_device_loader(device)
+batches = pl.MpDeviceLoader(loader, device)
 for epoch in range(epochs):
     train(batches)
```
"""

from placefix.migrate.xla import exhausted_loader, on_xla
from placefix.rule import Category, Rule

check = on_xla(exhausted_loader)


RULE = Rule("xla-exhausted-loader", Category.XLA, __doc__, check)
