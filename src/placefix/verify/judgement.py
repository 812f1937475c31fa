"""The verdict on a run, and what it rests on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from placefix.model.finding import Finding
from placefix.simulate.protocol import Outcome
from placefix.verify import faults
from placefix.verify.deviations import Deviation
from placefix.verify.process import Run
from placefix.verify.program import Program
from placefix.verify.tolerance import Tolerance


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Judgement:
    """Of a port, with or without its original."""

    port: Run | None
    original: Run | None = None
    findings: Sequence[Finding] = ()
    obstacle: str = ""  # why there is no verdict
    tolerance: Tolerance | None = None
    measured: Sequence[Deviation] = ()
    explained: Sequence[Deviation] = ()  # beyond the tolerance, but no more than rounding does
    subject: str = "program"  # what the report calls the run that is judged

    @property
    def verdict(self) -> Verdict:
        if self.findings:
            return Verdict.FAILED
        return Verdict.UNDECIDED if self.obstacle else Verdict.PASSED

    @property
    def exit_code(self) -> int:
        return list(Verdict).index(self.verdict)


def judge_alone(run: Run, program: Program) -> Judgement:
    found = (
        *faults.crashes(run),
        *faults.wrong_training(run),
        *faults.lost_closures(run),
        *faults.endless_compiles(run.record),
    )
    findings = [fault.finding(run, program) for fault in found]
    idle = (
        "nothing ran on XLA"
        if run.ending.device_operations == 0 and not run.record.barriers
        else ""
    )
    return Judgement(run, findings=findings, obstacle=obstacle_in(run, "the program") or idle)


def obstacle_in(run: Run, subject: str) -> str:
    if run.is_complete:
        return ""
    if run.ending.outcome is Outcome.INTERRUPTED:
        return f"{subject} was interrupted"
    where = f" at {run.sources.name(run.ending.position)}" if run.ending.position else ""
    return f"{subject} stopped{where}: {run.ending.detail}"
