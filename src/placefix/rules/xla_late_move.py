"""A model moves to XLA after its optimizer was built.

The move makes new parameters. The optimizer keeps the old ones, so the model never trains.

```diff
+model.to(device)
 optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
-model.to(device)
```
"""

from placefix.migrate.xla import late_move, on_xla
from placefix.rule import Category, Rule

check = on_xla(late_move)


RULE = Rule("xla-late-move", Category.XLA, __doc__, check)
