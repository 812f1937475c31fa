"""A tensor from a call that takes no `device=` is used on the device without being moved.

`torch.from_numpy`, legacy constructors such as `torch.FloatTensor`, `.type(torch.LongTensor)`,
`torch.load(..., map_location="cpu")`, tokenizers, image transforms and `dataset[i]` all give CPU
tensors, and so does a `clone()` of weights whose model has yet to move. The fix moves the result,
in the way that the program moves its other tensors.

```diff
 def predict(model, picture, device):
-    x = torch.from_numpy(picture).float()
+    x = torch.from_numpy(picture).float().to(device)
     return model.to(device)(x)
```
"""

from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.interpreter.objects import WeightCopy
from placefix.model.finding import Finding
from placefix.placement.causes import Cause
from placefix.rule import Category, Rule
from placefix.rules.repairs import wording
from placefix.rules.repairs.uses import repairs


def check(facts: Facts) -> Iterator[Finding]:
    for mismatch, changes in repairs(facts.placement, Cause.CONVERSION):
        source = wording.callee(mismatch.culprit.snapshot.file, mismatch.culprit.node)
        message = f"{source} gives a CPU tensor, which is used on the device"
        if isinstance(mismatch.culprit, WeightCopy):
            message = "this tensor is made from weights before their model moves, and stays behind"
        help = wording.help_for(changes, "move it to the device")
        yield wording.finding(mismatch, message, "on the CPU from here", help, changes)


RULE = Rule("tensor-not-moved", Category.PLACEMENT, __doc__, check)
