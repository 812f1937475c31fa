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

from placefix.analysis.training.steps import has_unlinked_replicas
from placefix.rules.xla import on_xla, optimizer_step

check = on_xla(optimizer_step, where=lambda program, _: has_unlinked_replicas(program))
