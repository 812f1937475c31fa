"""An optimizer's state is loaded while its model is still on the CPU.

`load_state_dict` puts the state beside the parameters, and moving the model later leaves it there,
so the first `step()` fails. Adagrad makes its state as it is built, with the same result. The fix
moves the model before the optimizer is built.

```diff
+model.to(device)
 optimizer = torch.optim.Adam(model.parameters())
 optimizer.load_state_dict(saved["optimizer"])
-model.to(device)
```
"""

from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.model.finding import Finding, Fix, Label
from placefix.rule import Category, Rule
from placefix.rules.repairs.optimizers import move_before_optimizer


def check(facts: Facts) -> Iterator[Finding]:
    for late in facts.placement.late_moves:
        # A program that reads `optimizer.state` is moving it by hand.
        if late.restored_in is None or "state" in late.optimizer.attributes:
            continue
        restored, changes = late.restored_in, move_before_optimizer(facts.placement, late)
        yield Finding(
            "the optimizer's state exists before its model is moved, and stays on the CPU",
            Label(restored.file.span(restored.statement), "put on the CPU here"),
            "move the model before the optimizer is built",
            Label(late.snapshot.file.span(late.call), "the parameters leave it behind here"),
            Fix(tuple(changes)) if changes else None,
        )


RULE = Rule("optimizer-restored-before-move", Category.PLACEMENT, __doc__, check)
