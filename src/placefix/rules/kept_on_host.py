"""A tensor or module that was put on the CPU on purpose meets one on the device.

Either side could be the one to move, so there is no automatic fix.

```diff
 guesses = model(x).argmax(dim=1).cpu()
-correct = (guesses == labels).sum()
+correct = (guesses == labels.cpu()).sum()
```
"""

from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.model.finding import Finding
from placefix.placement.causes import Cause
from placefix.rule import Category, Rule
from placefix.rules.repairs import wording


def check(facts: Facts) -> Iterator[Finding]:
    for mismatch in facts.placement.caused_by(Cause.DELIBERATE):
        yield wording.finding(
            mismatch,
            "a value that was put on the CPU on purpose meets one on the device",
            "put on the CPU here",
            "decide where this should run, and move the other side there",
            None,
        )


RULE = Rule("kept-on-host", Category.PLACEMENT, __doc__, check)
