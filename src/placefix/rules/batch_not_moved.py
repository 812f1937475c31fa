"""A DataLoader's batch, or part of one, reaches the device without being moved.

If none of the batch is moved, the loader is wrapped in a short `DeviceLoader` class that is
written into the file. It moves tensors nested in tuples, lists, mappings and objects with `.to`,
can be iterated every epoch, and passes `len`, `.dataset` and `.sampler` through. If part of the
batch is moved already, or has to stay on the CPU, just the stray tensors are moved.

```diff
 for images, labels in loader:
+    labels = labels.to(device)
     loss = criterion(model(images.to(device)), labels)
```
"""

from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.model.finding import Finding
from placefix.placement.causes import Cause
from placefix.rule import Category, Rule
from placefix.rules.repairs import wording
from placefix.rules.repairs.batches import wrap_loader
from placefix.rules.repairs.uses import repair


def check(facts: Facts) -> Iterator[Finding]:
    for mismatch in facts.placement.caused_by(Cause.BATCH):
        if changes := wrap_loader(facts.placement, mismatch.culprit, mismatch.meeting.place):
            message = "these batches reach the device without being moved"
            help = "wrap the loader so that it moves each batch"
        else:
            changes = repair(facts.placement, mismatch.meeting)
            message = f"part of this batch is not moved before its use {wording.where(mismatch)}"
            help = wording.help_for(changes, "move that tensor to the device")
        yield wording.finding(mismatch, message, "yields CPU tensors", help, changes)


RULE = Rule("batch-not-moved", Category.PLACEMENT, __doc__, check)
