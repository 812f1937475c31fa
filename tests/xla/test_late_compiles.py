"""Programs that compile again after their first epoch, each beside a twin that does not."""

import pytest
from support.xla import migrate

SETUP = """\
import argparse
import torch
device = torch.device("cuda")
model = torch.nn.Linear(4, 4).to(device)
loader = torch.utils.data.DataLoader(torch.randn(8, 4), batch_size=4)
x = torch.randn(4, 4).to(device)
"""
DECAY = """\
parser = argparse.ArgumentParser()
parser.add_argument("--first-rate", type=float, default=1.0)
options = parser.parse_args()
optimizer = torch.optim.SGD(model.parameters(), lr=options.first_rate)
schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
for epoch in range(3):
    for batch in loader:
        model(batch.to(device)).sum().backward()
        optimizer.step()
    schedule.step()
"""
METER = """\
class Tally:
    def __init__(self):
        self.total = 0
    def add(self, value):
        self.total += value
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
for epoch in range(3):
    tally = Tally()
    for batch in loader:
        loss = model(batch.to(device)).sum()
        loss.backward()
        optimizer.step()
        tally.add(loss.item())
    print(tally.total)
"""
BEST = """\
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
best = 0
for epoch in range(3):
    for batch in loader:
        model(batch.to(device)).sum().backward()
        optimizer.step()
    best = max(best, model.weight.sum())
"""
FULL_BATCH = """\
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def fit(epoch):
    loss = model(x).sum()
    loss.backward()
    optimizer.step()
    if epoch % 3 == 2:
        print(loss.item())
for epoch in range(6):
    fit(epoch)
"""


def reasons(code):
    findings = migrate({"main.py": SETUP + code})[1].findings
    return [finding.message for finding in findings if finding.rule == "late-compiles"]


@pytest.mark.parametrize(
    ("code", "reason", "cause", "cure"),
    [
        (DECAY, "exactly 1", "default=1.0", "default=0.999"),
        (METER, "restarts as a Python 0", ", momentum=0.9", ""),
        (METER, "restarts as a Python 0", "total = 0", "total = torch.zeros((), device=device)"),
        (BEST, "best value", "weight.sum()", "weight.sum().item()"),
        (FULL_BATCH, "only some steps", "epoch % 3 == 2", "epoch >= 0"),
    ],
    ids=["rate", "stateless", "tensor_start", "best", "full_batch"],
)
def test_cause_is_named_only_where_it_is_present(code, reason, cause, cure):
    assert [reason in message for message in reasons(code)] == [True]
    assert reasons(code.replace(cause, cure)) == []
