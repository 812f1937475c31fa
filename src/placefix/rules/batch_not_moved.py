"""A DataLoader's batch, or part of one, reaches the device without being moved.

The stray tensors are moved in the loop where the program's other loops do that, where one move is
all that is missing, or where part of the batch has to stay on the CPU. Otherwise the loader is
wrapped in a short `DeviceLoader` class that is written into the file. It moves tensors nested in
tuples, lists, mappings and objects with `.to`, can be iterated every epoch, and passes `len`,
`.dataset` and `.sampler` through. Moving an item is unsafe where nothing shows that it is a
tensor: only a model out of sight is given it, or it may be a count from a `collate_fn`.
So is the wrapper for such a model, if one of the project's own moves its inputs itself.

```diff
 for images, labels in loader:
+    labels = labels.to(device)
     loss = criterion(model(images.to(device)), labels)
```
"""

from collections.abc import Iterator

from placefix.analysis import Facts
from placefix.model.changes import Wrap
from placefix.model.finding import Finding, Safety
from placefix.rule import Category, Rule
from placefix.rules.repairs import wording
from placefix.rules.repairs.batches import repair_batches


def check(facts: Facts) -> Iterator[Finding]:
    for mismatch, changes in repair_batches(facts.placement):
        safety = Safety.SAFE
        if changes and isinstance(changes[0], Wrap):
            message = "these batches reach the device without being moved"
            help = "wrap the loader so that it moves each batch"
            safety = Safety.UNSAFE if facts.placement.may_be_moved_unseen(mismatch) else safety
        else:
            safety = Safety.UNSAFE if facts.placement.may_be_no_tensor(mismatch) else safety
            message = f"part of this batch is not moved before its use {wording.where(mismatch)}"
            help = wording.help_for(changes, "move that tensor to the device")
        yield wording.finding(mismatch, message, "yields CPU tensors", help, changes, safety)


RULE = Rule("batch-not-moved", Category.PLACEMENT, __doc__, check)
