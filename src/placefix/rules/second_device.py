"""A model is on one kind of accelerator, and its input was moved to another.

This happens where a helper picks a device with a test of its own. Where the move is written in the
call, the fix sends the input to the model's device instead.

```diff
 def preview(model, x):
     device = "mps" if torch.backends.mps.is_available() else "cpu"
-    return model(x.to(device))
+    return model(x.to(next(model.parameters()).device))
```
"""

import ast
from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.interpreter.observations import Clash
from placefix.model.changes import Replace
from placefix.model.finding import Finding, Fix, Label
from placefix.placement.anchors import Source, anchors_for
from placefix.rule import Category, Rule


def check(facts: Facts) -> Iterator[Finding]:
    for clash in facts.placement.interpretation.clashes:
        yield Finding(
            f"this input is moved to `{clash.given}`, and its model to `{clash.wanted}`",
            Label(clash.snapshot.file.span(clash.node), f"meets weights on `{clash.wanted}` here"),
            "move the input to its model's device",
            fix=_redirect(clash),
        )


def _redirect(clash: Clash) -> Fix | None:
    anchors = anchors_for(clash.snapshot, clash.place)
    weights = next((one for one in anchors if one.source is Source.WEIGHTS), None)
    match clash.node:
        case ast.Call(ast.Attribute(_, "to"), [device, *_]) if weights:
            return Fix((Replace(clash.snapshot.file, device, weights.code),))
    return None


RULE = Rule("second-device", Category.PLACEMENT, __doc__, check)
