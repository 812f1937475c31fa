"""Code on XLA uses something that raises there.

These are `torch.inference_mode`, `fused=True`, `Tensor.pin_memory()`, `torch.compile` with its
default back end, and `torch.utils.checkpoint.checkpoint`.

```diff
-@torch.inference_mode()
+@torch.no_grad()
 def evaluate(model, batches):
```
"""

from placefix.rules.xla import on_xla, unsupported

check = on_xla(unsupported)
