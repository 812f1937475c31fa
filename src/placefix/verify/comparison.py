"""Runs an original and its port, and decides whether they compute the same."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from placefix.model.finding import Finding
from placefix.simulate.protocol import Backend, Comparing, Draws, Outcome
from placefix.verify import differences, faults
from placefix.verify.deviations import Quantity
from placefix.verify.faults import Fault
from placefix.verify.judgement import Judgement, Verdict, obstacle_in
from placefix.verify.process import Run, run_program
from placefix.verify.program import Program, Version
from placefix.verify.structure import lost_files, structural_differences
from placefix.verify.tolerance import HALF, SINGLE, Tolerance

Progress = Callable[[str, int, int | None], None]  # which run, its steps so far and in all


@dataclass
class Comparison:
    program: Program
    original: Version
    port: Version
    backend: Backend = Backend.GPU
    progress: Progress | None = None
    subject: str = "port"  # or "repair"
    draws: Draws = field(init=False)

    def __post_init__(self) -> None:
        self.draws = Draws.OWN_STREAM if self.backend is Backend.XLA else Draws.NATIVE

    def judge(self) -> Judgement:
        return replace(self._judge(), subject=self.subject)

    def _judge(self) -> Judgement:
        original = self._run("Original", self.original)
        has_trained = original.ending.outcome is Outcome.FAILED and original.record.steps
        if not (original.is_complete or has_trained):
            return Judgement(None, original, obstacle=obstacle_in(original, "the original"))
        port = self._run(
            self.subject.capitalize(), self.port, self.backend, expected=len(original.record.steps)
        )
        if not (original.is_complete or port.is_complete):
            return Judgement(port, original, obstacle=obstacle_in(original, "the original"))
        judgement = Judgement(port, original, tolerance=_tolerance(original, port, self.backend))
        findings = [*faults.mismatches(port), *self._findings(_evident(original, port), port)]
        if findings or not port.is_complete:
            return replace(
                judgement, findings=findings, obstacle=obstacle_in(port, f"the {self.subject}")
            )
        judgement = self._judge_numbers(original, port)
        if judgement.verdict is Verdict.PASSED:  # other numbers would explain other files
            return replace(judgement, findings=self._findings([*lost_files(original, port)], port))
        return judgement

    def _judge_numbers(self, original: Run, port: Run) -> Judgement:
        tolerance = _tolerance(original, port, self.backend)
        measured = differences.measure(original.record, port.record, tolerance)
        judgement = Judgement(port, original, tolerance=tolerance, measured=measured)
        if not (suspects := differences.excessive(measured)):
            if original.record.steps or any(one.quantity is Quantity.PRINTED for one in measured):
                return judgement
            cause = "there is nothing to compare: the runs neither train nor print a number"
            return replace(judgement, obstacle=cause)
        draws = {run.record.traits.device_draws for run in (original, port)}
        if self.draws is Draws.OWN_STREAM and len(draws) > 1:
            self.draws = Draws.HOST_STREAM  # the port has moved a draw to or from the host
            return self._judge()
        steps = len(original.record.steps)
        control = self._run(
            "Original, rounded otherwise", self.original, noise=tolerance.noise, expected=steps
        )
        if control.ending.outcome is Outcome.INTERRUPTED:
            return replace(judgement, obstacle=obstacle_in(control, "the comparison"))
        drift = differences.measure(original.record, control.record, tolerance)
        if differences.is_unrepeatable(drift, original.record, tolerance):
            cause = "two runs of the original differ, as if it took its seed from the clock"
            return replace(judgement, obstacle=cause)
        if not (found := differences.unexplained(suspects, drift, tolerance)):
            return replace(judgement, explained=suspects)
        fault = differences.describe(found, self.subject)
        if found[0].quantity is Quantity.LOSS:
            fault = self._locate(fault, found[0].step, tolerance)
        return replace(judgement, findings=self._findings([fault], port))

    def _locate(self, fault: Fault, step: int, tolerance: Tolerance) -> Fault:
        """Keeping activations changes XLA's graphs, so it takes runs of their own."""
        title = f"Looking into step {step}"
        original = self._run(title, self.original, probed_step=step)
        port = self._run(title, self.port, self.backend, probed_step=step)
        return differences.with_module(fault, original.record, port.record, tolerance)

    def _findings(self, found: Sequence[Fault], port: Run) -> list[Finding]:
        return [fault.finding(port, self.program) for fault in found]

    def _run(
        self,
        title: str,
        version: Version,
        backend: Backend = Backend.GPU,
        *,
        noise: float = 0.0,
        probed_step: int | None = None,
        expected: int | None = None,
    ) -> Run:
        program = replace(self.program, steps=probed_step or self.program.steps)
        progress, total = self.progress, expected or program.steps
        return run_program(
            program,
            version,
            backend=backend,
            comparing=Comparing(self.draws, noise, probed_step),
            needs_xla=self.backend is Backend.XLA,
            on_step=(lambda done: progress(title, done, total)) if progress else None,
        )


def _evident(original: Run, port: Run) -> list[Fault]:
    """What is wrong whatever the numbers are."""
    expected = [failure.detail for failure in original.record.thread_failures]
    found = [
        *faults.crashes(port, expected),
        *structural_differences(original, port),
        *faults.lost_closures(port),
        *faults.endless_compiles(port.record),
    ]
    if not original.is_complete:
        message = f"the port runs on, but {obstacle_in(original, 'the original')}"
        found.append(Fault(faults.DIFFERENCE, message, None, "", ""))
    return found


def _tolerance(original: Run, port: Run, backend: Backend) -> Tolerance:
    # A TPU multiplies float32 in bfloat16.
    is_on_hardware = backend is Backend.XLA and os.environ.get("PJRT_DEVICE", "CPU") != "CPU"
    is_half = any(run.record.traits.is_half_precision for run in (original, port))
    return HALF if is_half or is_on_hardware else SINGLE
