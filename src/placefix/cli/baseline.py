"""`placefix check --baseline` and `--write-baseline`."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from placefix.cli.inputs import Inputs
from placefix.cli.terminal import fail
from placefix.engine.baseline import Baseline, Entry
from placefix.engine.baseline_file import read_baseline, write_baseline
from placefix.engine.outcome import Outcome
from placefix.engine.settings import chosen
from placefix.report.words import count, location
from placefix.rules import all_rules
from placefix.source.problem import FileProblem


def load(path: Path, *, missing_ok: bool) -> Baseline:
    try:
        return read_baseline(path, missing_ok=missing_ok)
    except FileProblem as problem:
        fail(f"{location(path, line=problem.line)}: {problem.cause}")


def only_new(baseline: Baseline, outcome: Outcome, inputs: Inputs) -> tuple[Outcome, list[str]]:
    """The outcome without the baseline's findings, and the lines that say so."""
    comparison = baseline.compare(outcome.findings)
    notes = []
    if hidden := len(outcome.findings) - len(comparison.new):
        notes.append(f"The baseline hides {count(hidden, 'finding')}.")
    if gone := sum(map(_was_looked_for(baseline, outcome, inputs), comparison.unmatched)):
        entries = count(gone, "entry of the baseline is", "entries of the baseline are")
        notes.append(f"{entries} no longer found; --write-baseline drops such entries.")
    return replace(outcome, findings=tuple(comparison.new)), notes


def save(baseline: Baseline, path: Path, outcome: Outcome, inputs: Inputs) -> str:
    """Record the findings, keep the entries that this run cannot judge, and sum that up."""
    was_looked_for = _was_looked_for(baseline, outcome, inputs)
    kept = [one for one in baseline.compare(outcome.findings).unmatched if not was_looked_for(one)]
    try:
        write_baseline(path, [*kept, *map(baseline.entry_for, outcome.findings)])
    except FileProblem as problem:
        fail(f"{location(path)}: {problem.cause}")
    rest = f", and kept {len(kept):,} of files or rules that were not checked" if kept else ""
    return f"Wrote {count(len(outcome.findings), 'finding')} to {location(path)}{rest}."


def _was_looked_for(
    baseline: Baseline, outcome: Outcome, inputs: Inputs
) -> Callable[[Entry], bool]:
    """Whether this run would have found an entry's finding. A deleted file has none."""
    failed = {problem.path for problem in outcome.problems}
    checked = {baseline.name_of(file.path) for file in inputs.files if file.path not in failed}
    skipped = all_rules().keys() - {
        one.name for one in chosen(all_rules().values(), inputs.settings)
    }
    return lambda entry: (
        entry.rule not in skipped
        if entry.path in checked
        else not os.path.lexists(baseline.folder / entry.path)
    )
