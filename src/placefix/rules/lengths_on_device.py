"""`pack_padded_sequence` is given its lengths on the device, and needs them on the CPU.

The fix passes a CPU copy, so other uses of the lengths stay on the device.

```diff
-packed = pack_padded_sequence(x, lengths, batch_first=True)
+packed = pack_padded_sequence(x, lengths.cpu(), batch_first=True)
```
"""

from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.interpreter.observations import Need
from placefix.model.finding import Finding, Fix, Label
from placefix.rule import Category, Rule
from placefix.rules.repairs.host_reads import bring_to_host


def check(facts: Facts) -> Iterator[Finding]:
    for read in facts.placement.host_reads:
        if read.need is Need.LENGTHS:
            file, changes = read.snapshot.file, bring_to_host(facts.placement, read)
            yield Finding(
                "`pack_padded_sequence` needs its lengths on the CPU",
                Label(file.span(read.node), "on the device"),
                "pass a CPU copy, with `.cpu()`",
                Label(file.span(read.call), "reads the lengths on the CPU"),
                Fix(tuple(changes)) if changes else None,
            )


RULE = Rule("lengths-on-device", Category.PLACEMENT, __doc__, check)
