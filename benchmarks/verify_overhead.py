"""Measure what `placefix verify` adds to the training of a small CNN, in time and in memory.

    python benchmarks/verify_overhead.py [--python EXE] [--steps N] [--repeats N]

The same program runs on the plain CPU, under `verify`, and under `verify` with a mismatch in every
step. Runs alternate, use one thread, and report CPU time; each figure is the best of the repeats.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

TIME_LIMIT = 1.5
GROWTH_LIMIT_MB = 10

PROGRAM = """
import json, resource, sys, time
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

steps, broken = int(sys.argv[1]), "--broken" in sys.argv
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
data = TensorDataset(torch.randn(640, 1, 28, 28), torch.randint(10, (640,)))
loader = DataLoader(data, batch_size=32, shuffle=True)
model = nn.Sequential(
    nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2),
    nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2),
    nn.Flatten(), nn.Linear(800, 10),
).to(device)
optimizer = torch.optim.Adam(model.parameters())


def batches():
    while True:
        yield from loader


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


start = time.process_time()
for step, (x, y) in zip(range(steps), batches()):
    loss = nn.functional.cross_entropy(model(x.to(device)), y if broken else y.to(device))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step == steps // 5:
        early = peak_megabytes()
now = time.process_time()
print(json.dumps({"training": now - start, "process": now, "growth": peak_megabytes() - early}))
"""


def measure(command: list[str], folder: str) -> dict[str, float]:
    variables = {**os.environ, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if not done.stdout.startswith("{"):
        sys.exit(f"error: {' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has torch")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    program = ["train.py", str(options.steps)]
    placefix = [sys.executable, "-c", "from placefix.cli import main; main()"]
    verify = [*placefix, "verify", "--python", options.python, *program]
    commands = {
        "plain CPU": [options.python, *program],
        "verify": verify,
        "verify, mismatch": [*verify, "--broken"],
    }
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(PROGRAM)
        for _ in range(options.repeats):
            for name, command in commands.items():
                runs[name].append(measure(command, folder))

    best = {
        name: {key: min(run[key] for run in all_) for key in all_[0]} for name, all_ in runs.items()
    }
    plain, holds = best["plain CPU"], True
    print(f"{'':18}{'training':>18}{'whole process':>18}{'peak memory, last 80%':>24}")
    for name, run in best.items():
        times = [
            f"{run[key]:.1f} s, {run[key] / plain[key]:.2f}x" for key in ("training", "process")
        ]
        print(f"{name:18}{times[0]:>18}{times[1]:>18}{run['growth']:>+21.1f} MB")
        holds &= run["training"] <= TIME_LIMIT * plain["training"]
        holds &= run["growth"] <= plain["growth"] + GROWTH_LIMIT_MB
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
