"""Times the whole `placefix fix --dry-run` process, beside `ast.parse` of the same files.

    python benchmarks/speed.py FOLDER... [--torchfix EXECUTABLE]
    python benchmarks/speed.py --scaling

Times are CPU time, the best of three runs that take turns. `--scaling` generates its own code:
ten times as many files, and ten times as long a cycle of calls.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = 3
PLACEFIX = [sys.executable, "-m", "placefix", "fix", "--dry-run"]
PARSE = [
    sys.executable,
    "-W",
    "ignore",
    "-c",
    "import ast, pathlib, sys\n"
    "for path in pathlib.Path(sys.argv[1]).rglob('*.py'): ast.parse(path.read_bytes())",
]

MODEL = """
class Block{n}(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.mix = nn.Linear(width, width)

    def forward(self, x, mask=None):
        if mask is not None:
            x = x * mask.unsqueeze(-1)
        return self.mix(x + torch.arange(x.size(-1){device})).relu()
"""
LINK = """
def step{n}(x, depth):
    y = x.unsqueeze(0) + torch.ones(x.size(-1){device})
    return step{following}(y.squeeze(0), depth - 1) if depth else y
"""


def cost(command, folder):
    """CPU seconds and peak megabytes of one process."""
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([*command, str(folder)], stdin=quiet, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{command[0]} failed on {folder} with exit code {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(label, folder, torchfix=None):
    runs = [(cost(PARSE, folder), cost(PLACEFIX, folder)) for _ in range(RUNS)]
    (parse, _), (seconds, megabytes) = (min(column) for column in zip(*runs, strict=True))
    lines = sum(path.read_bytes().count(b"\n") for path in folder.rglob("*.py"))
    print(
        f"{label}: {lines:,} lines, ast.parse {parse:.2f} s, placefix {seconds:.2f} s "
        f"({seconds / parse:.1f} x), peak {megabytes:,.0f} MB"
    )
    if torchfix:
        theirs, _ = cost([torchfix, "--jobs", "1"], folder)
        print(f"{label}: TorchFix {theirs:.0f} s ({theirs / seconds:.0f} x placefix)")
    return seconds


def device_for(number):
    """Leave the device out of one factory in a hundred."""
    return ", device=x.device" if number % 100 else ""


def write_models(folder, files):
    for file in range(files):
        blocks = (MODEL.format(n=n, device=device_for(file * 50 + n)) for n in range(50))
        text = "import torch\nfrom torch import nn\n" + "".join(blocks)
        (folder / f"models{file}.py").write_text(text)


def write_cycle(folder, length):
    links = (
        LINK.format(n=n, following=(n + 1) % length, device=device_for(n)) for n in range(length)
    )
    (folder / "cycle.py").write_text("import torch\n" + "".join(links))


def scaling():
    for label, write, size in (("files", write_models, 40), ("functions", write_cycle, 3000)):
        times = []
        for count in (size, 10 * size) if write is write_models else (size // 10, size):
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder), count)
                times.append(compare(f"{count} {label}", Path(folder)))
        print(f"ten times the {label}: {times[1] / times[0]:.1f} times as long")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--torchfix", help="also time this TorchFix, once")
    parser.add_argument("--scaling", action="store_true")
    options = parser.parse_args()
    for folder in options.folders:
        compare(folder.name, folder, options.torchfix)
    if options.scaling:
        scaling()


if __name__ == "__main__":
    main()
