"""Code on XLA uses CUDA's autocast, or float16.

CUDA's autocast casts nothing on XLA and does not say so. Float16 needs loss scaling, and bfloat16
does not.

```diff
-with torch.cuda.amp.autocast():
+with torch.autocast("xla", dtype=torch.bfloat16):
     loss = loss_of(model(x), y)
```
"""

from placefix.migrate.common import autocast
from placefix.migrate.xla import half_to_numpy, on_xla
from placefix.rule import Category, Rule

check = on_xla(autocast, half_to_numpy)


RULE = Rule("xla-cuda-autocast", Category.XLA, __doc__, check)
