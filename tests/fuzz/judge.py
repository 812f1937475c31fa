"""Run a program before and after `fix`, on the CPU and the simulated GPU, all in this process."""

import ast
import io
import re
import signal
import traceback
import warnings
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch

import placefix
from placefix.simulate.install import install

FILENAME = Path(__file__).with_name("nowhere") / "main.py"  # so that it can import no neighbour
CPU_SECONDS = 5


class Outcome(Enum):
    """How a program fared, if no promise was broken."""

    INVALID = "have a fault that is no device mismatch"
    LEFT_ALONE = "were right and stayed as they were"
    EDITED = "were right and still are after an edit"
    REPAIRED = "were repaired"
    REPORTED = "still fail, with a finding"
    MISSED = "still fail, with no edit and no finding"


@dataclass(frozen=True, order=True)
class Failure:
    """A broken promise. Failures that are equal are of one kind."""

    promise: str
    rules: tuple[str, ...] = ()  # whose fixes were applied
    error: str = ""

    def __str__(self):
        rules = f" [{', '.join(self.rules)}]" if self.rules else ""
        return f"{self.promise}{rules}: {self.error}".removesuffix(": ")


@dataclass(frozen=True)
class Run:
    output: str
    error: str | None

    @property
    def hit_mismatch(self):
        return self.error == DeviceError.__name__


class TooSlow(BaseException):
    """Not an `Exception`, which the code under test may catch."""


class DeviceError(BaseException):
    pass


def fix(source):
    return placefix.fix_source(source, FILENAME)


@dataclass(frozen=True)
class Substitution:
    """Stands in for `fix` where the judge itself is tested."""

    old: str
    new: str

    def __call__(self, source):
        return placefix.Result((), (), {}, (), source.replace(self.old, self.new))


def judge_each(sources, *fixes):
    return list(map(judge, sources, *fixes))


def judge(source, fix=fix):
    """An `Outcome`, or a `Failure`. It turns the simulator on for the rest of the process."""
    on_cpu, on_gpu = run_on_cpu(source), run_on_gpu(source)
    was_right = on_gpu == on_cpu
    if on_cpu.error or not (was_right or on_gpu.hit_mismatch):
        return Outcome.INVALID
    try:
        with time_limit():
            first = fix(source)
            second = first if first.source == source else fix(first.source)
    except (Exception, TooSlow) as error:
        where = traceback.extract_tb(error.__traceback__)[-1].name
        what = "too slow" if isinstance(error, TooSlow) else f"{type(error).__name__} in {where}"
        return Failure("fix crashes", error=what)
    if first.problems:
        return Failure("fix crashes", error=first.problems[0].cause)
    if first.source == source:
        unrepaired = Outcome.REPORTED if first.findings else Outcome.MISSED
        return Outcome.LEFT_ALONE if was_right else unrepaired

    rules = tuple(sorted({finding.rule for finding in first.fixed}))
    if (after := run_on_cpu(first.source)) != on_cpu:
        return Failure("broken on the CPU", rules, after.error or "prints something else")
    after = run_on_gpu(first.source)
    if after != on_cpu and (was_right or not after.hit_mismatch):
        return Failure("broken on the GPU", rules, after.error or "prints something else")
    if after.error and not first.findings:
        return Failure("half a repair with exit 0", rules)
    if second.source != first.source:
        return Failure("a second fix edits again", rules)
    if moves_to_own_device(first.source):
        return Failure("an edit means nothing", rules)
    if after.error:
        return Outcome.REPORTED
    return Outcome.EDITED if was_right else Outcome.REPAIRED


def moves_to_own_device(source):
    """Whether it holds `a.to(a.device)`."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(ast.Attribute(moved, "to"), [ast.Attribute(owner, "device")]):
                if ast.dump(moved) == ast.dump(owner):
                    return True
    return False


def run_on_cpu(source):
    """As on a machine without a GPU, where using one is an error."""
    gpu = _simulated_gpu()
    operations = gpu.operations
    with patch.object(torch.cuda, "is_available", lambda: False):
        run = _run(source)
    return run if gpu.operations == operations else Run(run.output, "it needs a GPU")


def run_on_gpu(source):
    _simulated_gpu()
    return _run(source)


@cache
def _simulated_gpu():
    def stop(violation):
        raise DeviceError

    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    return install(on_violation=stop, projects=[FILENAME.parent])


def _run(source):
    torch.default_generator.manual_seed(0)
    with redirect_stdout(io.StringIO()) as output:
        try:
            with time_limit():
                exec(compile(source, FILENAME, "exec"), {"__name__": "__main__"})
        except (Exception, DeviceError, TooSlow) as error:
            return Run(_rounded(output.getvalue()), _without_names(error))
    return Run(_rounded(output.getvalue()), None)


def _rounded(output):
    """`float(total)` hands numpy the same number, to compute with in double precision."""
    return re.sub(r"\d+\.\d{6,}", lambda number: f"{float(number[0]):.4g}", output)


def _without_names(error):
    """The error's type and message, less what differs between programs with the same fault."""
    message = str(error).partition("\n")[0]
    message = re.sub(r"(?<!\S)'(?!(?:to|device|cpu)')[\w.]+'|\d+", "_", message)
    return f"{type(error).__name__}: {message[:80]}".removesuffix(": ")


@contextmanager
def time_limit():
    """Counts CPU time, so a busy machine raises no alarm."""

    def interrupt(number, frame):
        raise TooSlow

    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
