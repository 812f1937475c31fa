"""A program that is launched on several XLA devices steps without reducing its gradients.

Each replica then follows its own gradients, and they drift apart.

```diff
 def train(index):
     ...
-    optimizer.step()
+    xm.optimizer_step(optimizer)

 torch_xla.launch(train)
```
"""

from placefix.migrate.xla import on_xla, optimizer_step
from placefix.rule import Category, Rule
from placefix.training.steps import has_unlinked_replicas

check = on_xla(optimizer_step, where=lambda program, _: has_unlinked_replicas(program))


RULE = Rule("xla-unreduced-step", Category.XLA, __doc__, check)
