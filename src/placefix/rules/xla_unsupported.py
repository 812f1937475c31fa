"""Code on XLA uses something that raises there.

These are `torch.inference_mode`, `fused=True`, pinning memory, a `torch.Generator` on the device,
`torch.compile` with its default back end, `torch.utils.checkpoint.checkpoint`, clipping with
`foreach=True`, and `torch.load` onto the device.

```diff
-@torch.inference_mode()
+@torch.no_grad()
 def evaluate(model, batches):
```
"""

from placefix.migrate.xla import loading, on_xla, unsupported
from placefix.rule import Category, Rule

check = on_xla(unsupported, loading)


RULE = Rule("xla-unsupported", Category.XLA, __doc__, check)
