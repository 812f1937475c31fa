"""A tensor or module that was put on the CPU on purpose meets one on the device.

Where a function brings one result to the CPU and then indexes it, or combines it with another
that needs no gradient, the fix brings the other side too. Where it went there to be stored, as in
a replay buffer, or to fill a CPU tensor, the fix moves it back for this use. A module that a loop
sends there, to save it, goes back before its next use: after the save, at the start of the next
pass, or after the loop. Otherwise either side could be the one to move, and there is only advice.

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
from placefix.rules.repairs.host_reads import bring_back, bring_other_to_host


def check(facts: Facts) -> Iterator[Finding]:
    for mismatch in facts.placement.caused_by(Cause.DELIBERATE):
        changes = bring_other_to_host(mismatch) or bring_back(facts.placement, mismatch)
        yield wording.finding(
            mismatch,
            "a value that was put on the CPU on purpose meets one on the device",
            "put on the CPU here",
            wording.help_for(
                changes, "decide where this should run, and move the other side there"
            ),
            changes,
        )


RULE = Rule("kept-on-host", Category.PLACEMENT, __doc__, check)
