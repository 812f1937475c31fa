"""Times whole placefix processes, beside `ast.parse` of the same files.

    python benchmarks/speed.py FOLDER... [--edit FILE]... [--to TARGET] [--torchfix EXECUTABLE]
    python benchmarks/speed.py --scaling

Times are CPU time, the best of some runs that take turns. It always times `fix --dry-run` with no
cache. `--scaling` generates its own code: ten times as many files, ten times as long a cycle of
calls, and one file of 4.8 MB.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import placefix

PLACEFIX = [sys.executable, "-m", "placefix"]
FIX = [*PLACEFIX, "fix", "--dry-run"]
COLD = [*FIX, "--no-cache"]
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


def compare(label, folder, runs, command=COLD, prepare=lambda: None):
    costs = []
    for _ in range(runs):
        prepare()
        costs.append((cost(PARSE, folder), cost(command, folder)))
    (parse, _), (seconds, megabytes) = (min(column) for column in zip(*costs, strict=True))
    lines = sum(path.read_bytes().count(b"\n") for path in folder.rglob("*.py"))
    print(
        f"{label}: {lines:,} lines, ast.parse {parse:.2f} s, placefix {seconds:.2f} s "
        f"({seconds / parse:.1f} x), peak {megabytes:,.0f} MB",
        flush=True,
    )
    return seconds


def after_edits(folder, names, runs):
    """With a full cache, on a copy of the folder."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, folder.name))
        os.environ["PLACEFIX_CACHE_DIR"] = str(Path(scratch, "cache"))
        cost(FIX, copy)
        compare(f"{folder.name}, cached", copy, runs, FIX)
        for name in names:
            edit = partial(append_a_statement, copy / name)
            compare(f"{folder.name}, after an edit to {name}", copy, runs, FIX, edit)


def append_a_statement(path):
    path.write_bytes(path.read_bytes() + b"edited = True\n")


def device_for(number):
    """Leave the device out of one factory in a hundred."""
    return ", device=x.device" if number % 100 else ""


def write_models(folder, files, length=50):
    for file in range(files):
        blocks = (MODEL.format(n=n, device=device_for(file * 50 + n)) for n in range(length))
        text = "import torch\nfrom torch import nn\n" + "".join(blocks)
        (folder / f"models{file}.py").write_text(text)


def write_cycle(folder, length):
    links = (
        LINK.format(n=n, following=(n + 1) % length, device=device_for(n)) for n in range(length)
    )
    (folder / "cycle.py").write_text("import torch\n" + "".join(links))


def scaling(runs):
    for label, write, size in (("files", write_models, 40), ("functions", write_cycle, 3000)):
        times = []
        for count in (size, 10 * size) if write is write_models else (size // 10, size):
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder), count)
                times.append(compare(f"{count} {label}", Path(folder), runs))
        print(f"ten times the {label}: {times[1] / times[0]:.1f} times as long")
    with tempfile.TemporaryDirectory() as folder:
        size = len(MODEL.format(n=10_000, device=device_for(1)))
        write_models(Path(folder), 1, length=4_800_000 // size)
        compare("one file of 4.8 MB", Path(folder), runs)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--edit", action="append", help="also time `fix` after this file changes")
    parser.add_argument("--to", help="also time a port to this target")
    parser.add_argument("--torchfix", help="also time this TorchFix, once")
    parser.add_argument("--scaling", action="store_true")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    compileall.compile_dir(Path(placefix.__file__).parent, quiet=1)  # as installing it does
    for folder in options.folders:
        seconds = compare(folder.name, folder, options.runs)
        if options.edit:
            after_edits(folder, options.edit, options.runs)
        if options.to:
            port = [*PLACEFIX, "migrate", "--to", options.to, "--dry-run"]
            compare(f"{folder.name}, to {options.to}", folder, options.runs, port)
        if options.torchfix:
            theirs, _ = cost([options.torchfix, "--jobs", "1"], folder)
            print(f"{folder.name}: TorchFix {theirs:.0f} s ({theirs / seconds:.0f} x placefix)")
    if options.scaling:
        scaling(options.runs)


if __name__ == "__main__":
    main()
