"""What one training loop costs on XLA's CPU runtime, ported in three ways.

Run with PLACEFIX_XLA_PYTHON set to an interpreter that has torch_xla.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support.xla import migrate, run_on_xla

CUDA = """\
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

device = torch.device("cuda")
x = torch.randn(8 * BATCHES, 16)
loader = DataLoader(TensorDataset(x, (x[:, 0] > 0).long()), batch_size=8)
model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 2)).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
for epoch in range(2):
    total = 0.0
    for step, (x, y) in enumerate(loader):
        loss = nn.functional.cross_entropy(model(x.to(device)), y.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
        if step % 25 == 0:
            print(f"{loss.item():.4f}")
    print(f"{total / len(loader):.4f}")
"""
IMPORTS = """\
import torch_xla.core.xla_model as xm
import torch_xla.distributed.parallel_loader as pl
"""


def renamed(text: str) -> str:
    return IMPORTS + text.replace('"cuda"', '"xla"')


def textbook(text: str) -> str:
    text = renamed(text).replace("optimizer.step()", "xm.optimizer_step(optimizer)")
    return text.replace("enumerate(loader)", "enumerate(pl.MpDeviceLoader(loader, device))")


def placefix(text: str) -> str:
    return str(migrate({"main.py": text})[0]["main.py"])


def main() -> None:
    print("| Port | Steps | Compiles | Executions per step | Transfers per step |")
    # The first compiles a larger graph at every step, so it gets few of them.
    for port, batches in ((renamed, 3), (textbook, 50), (placefix, 50)):
        run = run_on_xla({"main.py": port(CUDA.replace("BATCHES", str(batches)))})
        assert run.error is None, run.error
        steps = 2 * batches
        costs = f"{run.compiles} | {run.executions / steps:.2f} | {run.transfers / steps:.2f}"
        print(f"| {port.__name__} | {steps} | {costs} |", run.output.split()[-1])


if __name__ == "__main__":
    main()
