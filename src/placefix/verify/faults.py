"""What one run shows to be wrong with a program, with no original to compare it with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from placefix.model.finding import Finding
from placefix.report.words import count
from placefix.simulate.compiling import RECOMPILED_STEPS, UNSYNCED_STEPS, keeps_compiling
from placefix.simulate.events import Barrier, Weight
from placefix.simulate.log import Record
from placefix.simulate.protocol import Outcome, Position
from placefix.verify.findings import distinct, finding_for
from placefix.verify.process import Run
from placefix.verify.program import Program

CRASH, COMPILES, TRAINING = "crash", "endless-compiles", "wrong-training"
LOST_OUTPUT, DIFFERENCE = "lost-output", "runs-differ"
FEWEST_UNSYNCED = 3  # of a run that never syncs


@dataclass(frozen=True)
class Fault:
    """A finding, before its lines are looked up."""

    rule: str
    message: str
    at: Position | None
    label: str
    help: str
    related: tuple[Position | None, str] = (None, "")
    note: str = ""

    def finding(self, run: Run, program: Program) -> Finding:
        position, text = self.related
        at = self.at or position or Position(str(program.script or program.target), 1)
        return Finding(
            self.message,
            run.sources.label(at, self.label if self.at else ""),
            self.help,
            run.sources.label(position, text) if position and self.at else None,
            rule=self.rule,
            note=self.note,
            is_observed=True,
        )


def mismatches(run: Run) -> list[Finding]:
    return [finding_for(group, run.sources) for group in distinct(run.record.counts)]


def crashes(run: Run, expected: Sequence[str] = ()) -> Iterator[Fault]:
    """`expected` are the failures of threads that the original has too."""
    if run.ending.outcome is Outcome.FAILED:
        when = f"after {count(len(run.record.steps), 'step')}"
        yield Fault(
            CRASH,
            f"the program fails {when}: {run.ending.detail}",
            run.ending.position,
            "raised here",
            "",
        )
    for failure in dict.fromkeys(run.record.thread_failures):
        if failure.detail not in expected:
            yield Fault(
                CRASH,
                f"a background thread dies, and the program does not notice: {failure.detail}",
                failure.position,
                "raised here",
                "`MpDeviceLoader` ends the epoch when its loader raises; loop over the loader",
            )


def lost_closures(run: Run) -> Iterator[Fault]:
    if run.ending.outcome is Outcome.FINISHED:
        for lost in run.record.lost_closures:
            message = "the last step closure never runs, because no sync follows it"
            advice = "call `torch_xla.sync()` after the loop"
            yield Fault(LOST_OUTPUT, message, lost.position, "added here", advice)


def executions_by_line(record: Record) -> list[list[Barrier]]:
    lines: defaultdict[tuple[Position, ...], list[Barrier]] = defaultdict(list)
    for barrier in record.barriers:
        if barrier.executions:
            lines[barrier.calls].append(barrier)
    return list(lines.values())


def endless_compiles(record: Record) -> Iterator[Fault]:
    if unsynced := _missing_sync(record):
        yield unsynced
        return
    for barriers in executions_by_line(record):
        compiled = [barrier.compiles > 0 for barrier in barriers]
        if not keeps_compiling(compiled):
            continue
        trigger = next(iter(barriers[0].calls), None)
        message = f"{sum(compiled)} of the {len(compiled)} graphs of one line had to be compiled"
        advice = "keep shapes and indices fixed: pad on the host, and index with a tensor"
        variations = [barrier.variation for barrier in barriers if barrier.variation]
        cause = next((one for one in variations if one.position), next(iter(variations), None))
        if cause:
            message += f": {cause.description}"
        if cause and cause.position:
            related = trigger, "the graph is compiled here"
            yield Fault(COMPILES, message, cause.position, "this changes", advice, related)
        else:
            yield Fault(COMPILES, message, trigger, "the graph is compiled here", advice)


def _missing_sync(record: Record) -> Fault | None:
    worst = max(record.steps, key=lambda step: step.unsynced, default=None)
    if worst is None or worst.unsynced < FEWEST_UNSYNCED:
        return None
    compiling = {barrier.step for barrier in record.barriers if barrier.compiles}
    is_recompiling = worst.unsynced >= RECOMPILED_STEPS and compiling.issuperset(
        range(worst.number - RECOMPILED_STEPS + 1, worst.number)
    )
    is_whole_run = worst.unsynced == len(record.steps) - 1
    if not (is_recompiling or is_whole_run or worst.unsynced >= UNSYNCED_STEPS):
        return None
    return Fault(
        COMPILES,
        f"{worst.unsynced + 1} steps pass without a sync, so the graph grows with every step",
        worst.position,
        "this update is not run",
        "call `torch_xla.sync()` at the end of the loop's body",
    )


def named(weights: Sequence[Weight]) -> str:
    first = f"`{weights[0].name}`"
    return first if len(weights) == 1 else f"{first} and {len(weights) - 1} more"


def untied(weight: Weight, partner: str, when: str) -> Fault:
    return Fault(
        TRAINING,
        f"`{weight.name}` and `{partner}` are one parameter {when}, but two at step 1",
        weight.moved or weight.built,
        "the move makes a copy for each name" if weight.moved else "built here",
        "tie them again after the move, and before the optimizer is built",
    )


def on_the_host(weights: Sequence[Weight]) -> Fault:
    return Fault(
        TRAINING,
        f"training runs on the CPU, for {named(weights)}",
        weights[0].moved or weights[0].built,
        "not on the device after this",
        "choose the device that the port is for: `torch.cuda.is_available()` is false on XLA",
    )


def not_held(weights: Sequence[Weight], record: Record) -> Fault:
    stale = _stale(record)
    return Fault(
        TRAINING,
        f"no optimizer holds {named(weights)}, which cannot train",
        weights[0].moved or weights[0].built,
        "the move makes new parameters" if stale else "left out",
        "build the optimizer after the move, from the parameters of the moved model",
        (stale[0].built if stale else None, "this optimizer keeps the old ones"),
    )


def without_gradient(weights: Sequence[Weight]) -> Fault:
    return Fault(
        TRAINING,
        f"no gradient reaches {named(weights)}",
        weights[0].built,
        "this module never trains",
        "torch_xla's `checkpoint` passes no gradient unless an input requires one",
    )


def wrong_training(run: Run) -> Iterator[Fault]:
    record = run.record
    parameters = [one for one in record.weights.values() if one.is_parameter]
    for weight in parameters:
        if weight.was_shared_with and not weight.shared_with and weight.has_gradient:
            yield untied(weight, weight.was_shared_with, "before the move")
    trained = [one for one in parameters if one.has_gradient]
    if trained and not any(one.on_device for one in trained):
        yield on_the_host(trained)
    elif (left_out := unheld(record)) and _stale(record):
        yield not_held(left_out, record)
    elif run.is_complete and record.steps:
        idle = [one for one in parameters if one.is_held and one.was_used and not one.has_gradient]
        if idle:
            yield without_gradient(idle)
        elif trained and len(record.steps) > 1 and unchanged(record) == trained:
            message = f"no parameter changes in {len(record.steps)} steps"
            advice = "look at the learning rate, and at the order of `zero_grad` and `step`"
            yield Fault(TRAINING, message, record.steps[0].position, "changes nothing", advice)


def unheld(record: Record) -> list[Weight]:
    """The parameters that get a gradient, and that the program's optimizers lack."""
    weights = record.weights.values()
    if not any(one.is_held for one in weights):
        return []
    return [one for one in weights if one.has_gradient and not one.is_held]


def unchanged(record: Record) -> list[Weight]:
    """The parameters that are meant to train, and end with the bits that they began with."""
    first: dict[str, int] = {}
    for step, snapshot in record.snapshots.items():
        if step is not None:
            first = snapshot.checksums | first
    last = record.snapshots[None].checksums if None in record.snapshots else {}
    return [
        weight
        for name, weight in record.weights.items()
        if (weight.is_held or weight.has_gradient) and name in first
        if first[name] == last.get(name)
    ]


def _stale(record: Record) -> list[Weight]:
    return [one for one in record.weights.values() if not one.in_module and not one.has_gradient]
