"""A module keeps layers or parameters in a plain list or dict, where `.to()` cannot find them.

The fix uses `nn.ModuleList`, `nn.ModuleDict` or their like for parameters. It is unsafe because the
optimizer could not find them either: they start to train, and the state dict gains their keys.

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
        holder = mismatch.attribute
        items, kind = (
            ("parameters", "Parameter") if holder.holds_parameters else ("layers", "Module")
        )
        yield wording.finding(
            mismatch,
            f"the {items} in `{holder.name}` are not registered, so `.to()` misses them",
            "a plain container",
            f"use `nn.{kind}List` or `nn.{kind}Dict`; the {items} will then train and be saved",
            register_layers(holder),
            Safety.UNSAFE,
        )


RULE = Rule("layers-not-registered", Category.PLACEMENT, __doc__, check)
