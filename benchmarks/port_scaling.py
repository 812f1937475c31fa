"""Ports generated programs at one size and at ten times that, to show what grows faster.

    python benchmarks/port_scaling.py [SHAPE...] [--to TARGET] [--size N]

Each port runs in a process of its own, with a cap on CPU time and memory. Times are CPU time,
without the start of Python.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path
from textwrap import indent

from placefix.engine import run
from placefix.migrate.targets import all_targets
from placefix.source.discover import discover

MOST_SECONDS, MOST_BYTES = 60, 2**31

HEAD = """\
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
"""
SETUP = """\
model = nn.Linear(4, 1){move}
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = DataLoader(TensorDataset(torch.randn(8, 4), torch.randn(8, 1)))
"""
LOOP = """\
for step, (x, y) in enumerate(loader):
    x, y = x{move}, y{move}
    loss = (model(x) - y).square().mean()
{middle}
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
{end}
"""
LAYER = """\
class Block{n}(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)

    def forward(self, x):
        return self.mix(x) + torch.ones(4){move}
"""


def script(move, before="", middle="", end="", after=""):
    loop = LOOP.format(move=move, middle=indent(middle, "    "), end=indent(end, "    "))
    return HEAD + SETUP.format(move=move) + before + loop + after


def shapes(size, move):
    """The files of each kind of program."""

    def many(template):
        return "".join(template.format(n=n, move=move) + "\n" for n in range(size))

    loop = LOOP.format(move=move, middle="", end="    print(loss.item())")
    train = "def train():\n" + indent(SETUP.format(move=move) + loop, "    ")
    scripts = {
        "prints": script(move, end=many("print({n}, loss.item())")),
        "early-prints": script(move, middle=many("print({n}, loss.item())")),
        "branches": script(move, end=many("if step % {n}1 == 0:\n    print(loss.item())")),
        "early-branches": script(move, middle=many("if step % {n}1 == 0:\n    print(loss.item())")),
        "updates": script(move, middle=many("if step > {n}:\n    loss = loss + model(x).sum()")),
        "exits": script(move, end=many("if step == {n}9:\n    break")),
        "sums": script(
            move, many("s{n} = 0.0"), end=many("s{n} += loss.item()"), after=many("print(s{n})")
        ),
        "lists": script(
            move, many("s{n} = []"), end=many("s{n}.append(loss.item())"), after=many("print(s{n})")
        ),
        "loops": script(move, after=loop * size),
        "functions": HEAD + "".join(train.replace("train", f"f{n}") for n in range(size))
        + many("f{n}()"),
        "moves": script(move, many("t{n} = torch.ones(1){move}"), many("loss = loss + t{n}.sum()")),
        "checks": script(move, many("if torch.cuda.is_available():\n    torch.cuda.synchronize()")),
        "saves": script(move, end=many("torch.save(model.state_dict(), '{n}.pt')")),
    }  # fmt: skip
    layers = {f"block{n}.py": HEAD + LAYER.format(n=n, move=move) for n in range(size)}
    uses = many("from block{n} import Block{n}") + many("Block{n}(){move}(torch.ones(4){move})")
    return {name: {"main.py": text} for name, text in scripts.items()} | {
        "files": {"main.py": script(move, after=uses), **layers},
        "scripts": {f"train{n}.py": script(move, end="print(loss.item())") for n in range(size)},
    }


def port(files, target, seconds):
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        start = time.process_time()
        outcome = run.migrate(discover([Path(folder)]).files, all_targets()[target])
        assert outcome.changes and not outcome.problems, outcome.problems
        seconds.value = time.process_time() - start


def timed(files, target):
    """Infinite if the port fails or meets a cap."""
    seconds = multiprocessing.Value("d", float("inf"))
    process = multiprocessing.Process(target=port, args=(files, target, seconds))
    process.start()
    process.join()
    return seconds.value


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("shapes", nargs="*")
    parser.add_argument("--to", default="xla", choices=("xla", "accelerator", "cuda"))
    parser.add_argument("--size", type=int, default=30)
    options = parser.parse_args()
    move = "" if options.to == "cuda" else ".cuda()"
    small, large = shapes(options.size, move), shapes(10 * options.size, move)
    for name in options.shapes or small:
        first, second = timed(small[name], options.to), timed(large[name], options.to)
        print(f"{name}: {first:.2f} s, then {second:.2f} s ({second / first:.0f} x)", flush=True)


if __name__ == "__main__":
    main()
