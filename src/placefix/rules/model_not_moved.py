"""A module is given device tensors, but was never moved there itself.

This covers second models (target, teacher, averaged), reloaded ones, those from a factory function
or from torchvision, timm and transformers, and losses with class weights. The fix moves the module
where it is built, which is before its optimizer is, or in the one GPU branch that forgets it. If
the module is also run on CPU tensors, the right edit depends on intent, and there is only advice.

```diff
-model = nn.Linear(4, 2)
+model = nn.Linear(4, 2).to(device)
 optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
 loss = model(x.to(device)).sum()
```
"""

from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.model.finding import Finding
from placefix.rule import Category, Rule
from placefix.rules.repairs import wording
from placefix.rules.repairs.models import move_models


def check(facts: Facts) -> Iterator[Finding]:
    for mismatch, changes in move_models(facts.placement):
        yield wording.finding(
            mismatch,
            "this module is used with device tensors, but is never moved",
            "its weights are created on the CPU here",
            wording.help_for(changes, "move it to the device before its optimizer is built"),
            changes,
        )


RULE = Rule("model-not-moved", Category.PLACEMENT, __doc__, check)
