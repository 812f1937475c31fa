"""A judgement in words, and as JSON."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from rich.text import Text

from placefix.report.json import json_report
from placefix.report.words import count, printable
from placefix.simulate.compiling import WARM_UP_COMPILES
from placefix.simulate.events import Cause
from placefix.simulate.protocol import Backend, Outcome
from placefix.verify import faults
from placefix.verify.costs import LineCost, line_costs, step_costs
from placefix.verify.deviations import Quantity, losses_by_step
from placefix.verify.judgement import Judgement, Verdict
from placefix.verify.process import Run

MOST_LINES = 8
_STYLES = {Verdict.PASSED: "green", Verdict.FAILED: "red", Verdict.UNDECIDED: "yellow"}
_FAULTS = {
    faults.CRASH: "crashes",
    faults.COMPILES: "keeps compiling",
    faults.TRAINING: "trains wrongly",
    faults.LOST_OUTPUT: "loses output",
    faults.DIFFERENCE: "differs from the original",
}


def verdict_line(judgement: Judgement) -> Text:
    verdict = judgement.verdict
    lead = (f"{verdict.capitalize()}:", f"bold {_STYLES[verdict]}")
    return Text.assemble(lead, f" {printable(_reason(judgement))}.")


def _reason(judgement: Judgement) -> str:
    port, subject = judgement.port, f"the {judgement.subject}"
    if judgement.findings:
        kinds = (_FAULTS.get(one.rule, "would crash on a GPU") for one in judgement.findings)
        return f"{subject} {' and '.join(dict.fromkeys(kinds))}"
    if judgement.obstacle or port is None:
        return judgement.obstacle.rstrip(".")
    steps = count(len(port.record.steps), "step")
    extent = (
        f"the first {steps}" if port.ending.outcome is Outcome.STEPS else f"the whole run ({steps})"
    )
    if judgement.original is None:
        return f"the program runs on XLA, and its compiles settle, in {extent}"
    return f"{subject} agrees with the original in {extent}"


def details(judgement: Judgement) -> Iterator[str]:
    """What was compared and how, and what the run cost."""
    port = judgement.port
    if port and port.backend is Backend.XLA and port.record.barriers:
        yield from _costs(port)
    if port and judgement.original is None and not judgement.findings:
        if unheld := faults.unheld(port.record):
            yield f"No optimizer holds {faults.named(unheld)}, for which gradients are computed."
        if idle := [one for one in faults.unchanged(port.record) if one not in unheld]:
            yield f"Training did not change {faults.named(idle)}."
    if judgement.measured:
        numbers = Counter(one.quantity for one in judgement.measured)
        weights = {one.subject for one in judgement.measured if one.quantity is Quantity.WEIGHT}
        yield (
            f"Compared {count(numbers[Quantity.LOSS], 'loss', 'losses')}, "
            f"{count(len(weights), 'weight tensor')} and "
            f"{count(numbers[Quantity.PRINTED], 'printed number')}."
        )
        yield str(judgement.tolerance)
        if (
            port
            and port.backend is Backend.XLA
            and any(w.endswith(".running_var") for w in weights)
        ):
            yield "XLA's batch norm keeps the biased variance; the original was run the same way."
    if drifting := [one for one in judgement.explained if one.quantity is not Quantity.PRINTED]:
        yield (
            f"From step {drifting[0].step} on, some differ by more; so do two runs of the original "
            "that only round differently."
        )


def _costs(run: Run) -> Iterator[str]:
    costs = step_costs(run.record)
    compiling = [step for step, cost in enumerate(costs, 1) if cost.compiles]
    compiles = count(sum(cost.compiles for cost in costs), "compile")
    executions, reads = sum(one.executions for one in costs), sum(one.reads for one in costs)
    if run.record.steps and compiling:
        each = f"graphs {executions / len(costs):.3g}, host reads {reads / len(costs):.3g}"
        yield f"{compiles}, the last at step {compiling[-1]}. For each step: {each}."
    else:
        yield f"{compiles}, {count(executions, 'graph')} and {count(reads, 'host read')}."
    lines = [
        line
        for line in line_costs(run.record)
        if line.cause is not Cause.SYNC or line.compiles > WARM_UP_COMPILES
    ]
    lines.sort(key=lambda line: line.cause is not Cause.FALLBACK)
    for line in lines[:MOST_LINES]:
        compiled = f", {count(line.compiles, 'compile')}" if line.compiles else ""
        yield f"  {_where(line, run)}: {_what(line)} ({count(line.times, 'time')}{compiled})"
    if len(lines) > MOST_LINES:
        yield f"  and {len(lines) - MOST_LINES} more, which --output-format json lists"


def _where(line: LineCost, run: Run) -> str:
    return run.sources.name(line.position) if line.position else "in a library"


def _what(line: LineCost) -> str:
    if line.cause is Cause.FALLBACK:
        return f"{line.operation} falls back to the CPU"
    return (
        "syncs" if line.cause is Cause.SYNC else f"`{line.operation.strip('_')}` reads the device"
    )


def json_judgement(judgement: Judgement) -> str:
    report = {
        "verdict": judgement.verdict,
        "summary": _reason(judgement),
        "findings": json.loads(json_report(judgement.findings)),
        "tolerances": judgement.tolerance and asdict(judgement.tolerance),
        "notes": [line.strip() for line in details(judgement)],
        "original": judgement.original and _run(judgement.original),
        "port": judgement.port and _run(judgement.port),
    }
    return json.dumps(report, indent=2, allow_nan=False)


def _run(run: Run) -> dict[str, object]:
    losses = {step: one for step, one in losses_by_step(run.record).items() if math.isfinite(one)}
    is_xla = run.backend is Backend.XLA
    return {
        "backend": run.backend,
        "outcome": run.ending.outcome,
        "detail": run.ending.detail or None,
        "steps": [
            {
                "step": step.number,
                "loss": losses.get(step.number),
                **(asdict(cost) if is_xla else {}),
            }
            for step, cost in zip(run.record.steps, step_costs(run.record), strict=False)
        ],
        "lines": [
            {
                "at": line.position and _where(line, run),
                "cause": line.cause,
                "operation": line.operation,
                "times": line.times,
                "compiles": line.compiles,
            }
            for line in line_costs(run.record)
        ],
    }
