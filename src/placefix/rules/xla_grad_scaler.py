"""Code on XLA scales its gradients.

A `GradScaler` stays enabled on XLA, where it costs one more graph and one transfer at every step.

```diff
-scaler.scale(loss).backward()
-scaler.step(optimizer)
-scaler.update()
+loss.backward()
+optimizer.step()
```
"""

from placefix.migrate.xla import grad_scaler, on_xla
from placefix.rule import Category, Rule

check = on_xla(grad_scaler)


RULE = Rule("xla-grad-scaler", Category.XLA, __doc__, check)
