"""A module keeps layers in a plain list or dict, where `.to()` cannot find them.

The fix uses `nn.ModuleList` or `nn.ModuleDict`. It is unsafe because the optimizer could not find
those layers either: they start to train, and the state dict gains their keys.

```diff
 def __init__(self, depth):
     super().__init__()
-    self.blocks = [nn.Linear(8, 8) for _ in range(depth)]
+    self.blocks = nn.ModuleList([nn.Linear(8, 8) for _ in range(depth)])
```
"""

from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.model.finding import Finding, Safety
from placefix.placement.causes import Cause
from placefix.rule import Category, Rule
from placefix.rules.repairs import wording
from placefix.rules.repairs.models import register_layers


def check(facts: Facts) -> Iterator[Finding]:
    for mismatch in facts.placement.caused_by(Cause.HIDDEN_LAYERS):
        yield wording.finding(
            mismatch,
            f"the layers in `{mismatch.attribute.name}` are not registered, so `.to()` misses them",
            "a plain container",
            "use `nn.ModuleList` or `nn.ModuleDict`; the layers will then train and be saved",
            register_layers(mismatch.attribute),
            Safety.UNSAFE,
        )


RULE = Rule("layers-not-registered", Category.PLACEMENT, __doc__, check)
