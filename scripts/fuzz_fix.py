"""Check `fix` on generated programs, and print the smallest program for each kind of failure.

Run it with the interpreter in `.venv`. Each seed gives one program, the same on every machine.
"""

import argparse
import difflib
import sys
import time
from collections import defaultdict
from pathlib import Path

from tqdm import tqdm

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from fuzz.generate import generate
from fuzz.judge import Failure, Outcome, fix, judge
from fuzz.shrink import shrink


def show(source):
    """The whole program, with the edits of `fix` marked."""
    lines = difflib.ndiff(source.splitlines(), fix(source).source.splitlines())
    print(*(f"  {line}" for line in lines if not line.startswith("?")), sep="\n", flush=True)


def report(failure, seeds, examples):
    print(f"\n{failure}\n{len(seeds)} programs, with seeds {', '.join(map(str, seeds[:8]))}")
    for source in sorted(map(generate, seeds), key=len)[:examples]:
        print()
        small = shrink(source, lambda candidate: judge(candidate) == failure)
        if failure.promise == "fix crashes":
            print(small)
        else:
            show(small)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000, help="how many to generate")
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--examples", type=int, default=1, help="how many to shrink of each kind")
    parser.add_argument("--only", default="", help="report only the kinds that hold this text")
    parser.add_argument("--show", action="store_true", help="print every program and its edits")
    options = parser.parse_args()

    seeds, started = defaultdict(list), time.process_time()
    for seed in tqdm(range(options.seed, options.seed + options.programs), disable=None):
        seeds[verdict := judge(source := generate(seed))].append(seed)
        if options.show:
            print(f"\nseed {seed}: {verdict}")
            show(source)
    seconds = time.process_time() - started

    failures = sorted(verdict for verdict in seeds if isinstance(verdict, Failure))
    for failure in failures:
        if options.only in str(failure):
            report(failure, seeds[failure], options.examples)
    print(f"\n{options.programs} programs in {seconds:.0f} s of CPU time")
    for outcome in Outcome:
        print(f"{len(seeds[outcome]):7} {outcome.value}")
    failed = sum(len(seeds[failure]) for failure in failures)
    print(f"{failed:7} broke a promise, in {len(failures)} ways")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
