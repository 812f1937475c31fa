"""A progress bar on XLA shows a device value at every step.

Each update makes the host wait for the device, so the next step cannot be prepared meanwhile.

```diff
 for step, (x, y) in enumerate(bar):
     ...
-    bar.set_postfix(loss=loss.item())
+    if step % 10 == 0:
+        bar.set_postfix(loss=loss.item())
```
"""

from placefix.migrate.xla import on_xla, progress_bar
from placefix.rule import Category, Rule

check = on_xla(progress_bar)


RULE = Rule("xla-progress-bar", Category.XLA, __doc__, check)
