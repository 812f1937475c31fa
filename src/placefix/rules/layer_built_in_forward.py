"""A layer is built while the model runs, so it is on the CPU wherever the model is.

The fix moves the new layer to the device of its input, and changes nothing else. Such a layer
starts afresh at every call and never trains; if that is not intended, build it in `__init__`.

```diff
 def forward(self, x):
-    return nn.BatchNorm1d(x.size(1), affine=False)(x)
+    return nn.BatchNorm1d(x.size(1), affine=False).to(x.device)(x)
```
"""

from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.model.finding import Finding
from placefix.placement.causes import Cause
from placefix.rule import Category, Rule
from placefix.rules.repairs import wording
from placefix.rules.repairs.models import move_model


def check(facts: Facts) -> Iterator[Finding]:
    for mismatch in facts.placement.caused_by(Cause.LAYER_IN_FORWARD):
        yield wording.finding(
            mismatch,
            "this layer is built after its model was moved, so it is on the CPU",
            "built on the CPU here",
            "move it to its input's device, or build it in `__init__` if it should train",
            move_model(facts.placement, mismatch),
        )


RULE = Rule("layer-built-in-forward", Category.PLACEMENT, __doc__, check)
