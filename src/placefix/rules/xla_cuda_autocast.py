"""Code on XLA uses CUDA's autocast, or float16.

CUDA's autocast casts nothing on XLA and does not say so. Float16 needs loss scaling, and bfloat16
does not.

```diff
-with torch.cuda.amp.autocast():
+with torch.autocast("xla", dtype=torch.bfloat16):
     loss = loss_of(model(x), y)
```
"""

from placefix.rules.porting import autocast
from placefix.rules.xla import half_to_numpy, on_xla

check = on_xla(autocast, half_to_numpy)
