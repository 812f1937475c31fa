"""Measure a comparison of 20 steps against the two plain runs that it stands for.

    python benchmarks/comparison_cost.py --python EXE [--repeats N]

EXE needs torch and torch_xla. The plain runs are the original on the CPU and the port on XLA's CPU
runtime. Runs alternate and use one thread; each figure is the best CPU time of the repeats, with
that of all child processes.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

LIMIT = 1.3

ORIGINAL = """\
import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2),
    nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2),
    nn.Flatten(), nn.Dropout(0.1), nn.Linear(800, 10),
).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
for step in range(20):
    x, y = torch.randn(32, 1, 28, 28).to(device), torch.randint(10, (32,)).to(device)
    loss = nn.functional.cross_entropy(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
"""
PORT = (
    ORIGINAL.replace("import torch\n", "import torch\nimport torch_xla\n")
    .replace('torch.device("cuda" if torch.cuda.is_available() else "cpu")', "torch_xla.device()")
    .replace("    print", "    torch_xla.sync()\n    print")
)


def cpu_seconds(command: list[str], folder: str) -> float:
    variables = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "PJRT_DEVICE": "CPU"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"error: {' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--python", required=True, help="an interpreter that has torch_xla")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    python = str(Path(options.python).absolute())
    verify = [sys.executable, "-m", "placefix", "verify", "--python", python, "--on", "xla"]
    commands = {
        "original": [python, "original.py"],
        "port": [python, "port.py"],
        "comparison": [*verify, "--against", "original.py", "port.py"],
    }
    best = dict.fromkeys(commands, float("inf"))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "original.py").write_text(ORIGINAL)
        Path(folder, "port.py").write_text(PORT)
        for _ in range(options.repeats):
            for name, command in commands.items():
                best[name] = min(best[name], cpu_seconds(command, folder))
    for name, seconds in best.items():
        print(f"{name:12}{seconds:6.1f} s")
    ratio = best["comparison"] / (best["original"] + best["port"])
    print(f"The comparison costs {ratio:.2f} times the two plain runs; the limit is {LIMIT}.")
    return int(ratio > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
