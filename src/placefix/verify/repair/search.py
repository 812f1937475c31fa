"""Edits and runs again, until the run is clean or nothing is left to try."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from placefix.engine.footprint import changes_of, subject
from placefix.engine.outcome import FileChange, Outcome
from placefix.model.finding import Finding, Safety
from placefix.model.settings import Settings
from placefix.simulate.protocol import Clash, Comparing, Mismatch, Position
from placefix.simulate.protocol import Outcome as RunOutcome
from placefix.source.discover import discover, real_path
from placefix.source.file import SourceFile, Span
from placefix.source.problem import FileProblem
from placefix.verify import differences
from placefix.verify.comparison import Progress
from placefix.verify.deviations import Quantity
from placefix.verify.findings import meeting_of, origin_of
from placefix.verify.process import Run, run_program
from placefix.verify.program import Program, Version
from placefix.verify.repair.proposals import Proposer, Strategy
from placefix.verify.sources import Sources
from placefix.verify.tolerance import SINGLE

MOST_RUNS = 40


@dataclass(frozen=True)
class Repair:
    outcome: Outcome
    files: Sequence[SourceFile]  # that were read
    run: Run  # of the program with the outcome's changes
    taken_back: Sequence[tuple[Finding, str]]  # each edit that did harm, and which


class _Pair(NamedTuple):
    """A mismatch, by lines that keep their names while the code is edited."""

    origin: Hashable
    meeting: Hashable
    clash: Clash


@dataclass
class _State:
    """A version of the program that has run."""

    files: dict[Path, SourceFile]
    run: Run
    fixed: tuple[Finding, ...] = ()
    control: Run | None = None


@dataclass
class Search:
    """`started` is the time of the first run: a file that is newer is not what ran."""

    program: Program
    settings: Settings
    started: float
    progress: Progress | None = None
    _read: dict[Path, SourceFile] = field(default_factory=dict)
    _tried: set[Hashable] = field(default_factory=set)
    _taken_back: list[tuple[Finding, str]] = field(default_factory=list)
    _runs: int = 0

    def repair(self, first: Run) -> Repair:
        """Raises `FileProblem` if a file changes meanwhile. Nothing is written."""
        if first.ending.outcome is RunOutcome.INTERRUPTED and first.record.steps:
            self.program = replace(self.program, steps=len(first.record.steps))
        state = best = start = self._state({}, first, ())
        while state.run.record.counts and (better := self._improve(state)):
            state = better
            # An edit may move a mismatch on to the next line, for the next edit to remove.
            if not first.is_complete or _meetings(state) <= _meetings(start):
                best = state
        changes = [
            FileChange(self._read[path], file)
            for path, file in sorted(best.files.items())
            if file is not self._read[path]
        ]
        left = self._proposer(best).unapplied
        tied = (frozenset(change.path for change in changes),)  # they ran together
        outcome = Outcome(left, best.fixed, tuple(changes), tied=tied)
        return Repair(outcome, list(self._read.values()), best.run, self._taken_back)

    def _improve(self, state: _State) -> _State | None:
        for strategy in self._proposer(state).strategies:
            while (outcome := strategy(self._is_untried)).changes and self._runs < MOST_RUNS:
                if better := self._try(state, strategy, outcome):
                    return better
        return None

    def _try(self, state: _State, strategy: Strategy, outcome: Outcome) -> _State | None:
        """The state after all of the fixes or, by bisection, after some."""
        keys = list(dict.fromkeys(map(_key, outcome.fixed)))
        files = state.files | {change.path: change.after for change in outcome.changes}
        run = self._run("Trying the repair", files.values())
        after = self._state(files, run, (*state.fixed, *outcome.fixed))
        harm = self._harm(state, after, outcome.fixed)
        if not harm and _helps(state, after, outcome.fixed):
            self._tried.update(keys)
            return after
        if len(keys) == 1:
            self._taken_back += [(outcome.fixed[0], harm)] if harm else []
        for half in (keys[: len(keys) // 2], keys[len(keys) // 2 :]) if len(keys) > 1 else ():
            part = strategy(partial(_is_among, half))
            if part.changes and self._runs < MOST_RUNS:  # noqa: SIM102
                if better := self._try(state, strategy, part):
                    return better
        self._tried.update(keys)
        return None

    def _harm(self, before: _State, after: _State, fixed: Sequence[Finding]) -> str:
        old, new = before.run, after.run
        has_gone_on = not old.is_complete and len(new.record.steps) > len(old.record.steps)
        if not (new.is_complete or has_gone_on or new.ending.detail == old.ending.detail):
            return f"the program fails: {new.ending.detail}"
        known = {failure.detail for failure in old.record.thread_failures}
        if failures := {failure.detail for failure in new.record.thread_failures} - known:
            return f"a thread fails: {min(failures)}"
        if any(finding.safety is Safety.UNSAFE for finding in fixed):
            return ""  # it is meant to change the numbers
        found = differences.excessive(differences.measure(old.record, new.record, SINGLE))
        found = [one for one in found if old.is_complete or one.quantity is not Quantity.STEPS]
        if found:
            before.control = before.control or self._run(
                "Running with other rounding", before.files.values(), noise=SINGLE.noise
            )
            drift = differences.measure(old.record, before.control.record, SINGLE)
            found = differences.unexplained(found, drift, SINGLE)
        return differences.describe(found, "repair").message if found else ""

    def _is_untried(self, finding: Finding) -> bool:
        return _key(finding) not in self._tried

    def _proposer(self, state: _State) -> Proposer:
        def run_with(probed: Sequence[SourceFile]) -> Run:
            files = state.files | {file.path: file for file in probed}
            return self._run("Looking at the operands", files.values())

        return Proposer(state.run, list(state.files.values()), self.settings, run_with)

    def _run(self, title: str, files: Iterable[SourceFile], noise: float = 0.0) -> Run:
        self._runs += 1
        edited = {file.path: file.encode() for file in files if file is not self._read[file.path]}
        progress, title = self.progress, f"{title} (run {self._runs + 1})"
        run = run_program(
            self.program,
            Version(edited),
            comparing=Comparing(noise=noise),
            gathers_evidence=True,
            on_step=(lambda done: progress(title, done, self.program.steps)) if progress else None,
        )
        if run.ending.outcome is RunOutcome.INTERRUPTED:
            raise KeyboardInterrupt
        return run

    def _state(self, files: dict[Path, SourceFile], run: Run, fixed: tuple[Finding, ...]) -> _State:
        """With the files that had a part in the run's mismatches."""
        named = {Path(position.path) for position in _positions(run.record.counts)}
        named.update(filter(None, [self.program.script]))
        new = sorted({real_path(path) for path in named if path.is_file()} - self._read.keys())
        for file in discover(new, self.settings.exclude, self.settings.root).files if new else ():
            if file.path.stat().st_mtime > self.started:
                raise FileProblem(file.path, "changed during the run, so nothing is repaired")
            self._read[file.path] = file
        files = self._read | files
        return _State(files, replace(run, sources=Sources(known=files.values())), fixed)


def _positions(mismatches: Iterable[Mismatch]) -> Iterable[Position]:
    for mismatch in mismatches:
        yield from mismatch.calls
        for stray in mismatch.strays:
            yield from filter(None, (*stray.calls, stray.holder))


def _is_among(keys: Sequence[Hashable], finding: Finding) -> bool:
    return _key(finding) in keys


def _key(finding: Finding) -> Hashable:
    """The same for the same edit, whatever was edited around it."""
    edits = ((type(change), subject(change)) for change in changes_of(finding))
    return finding.rule, *((kind, _anchor(span or finding.at.span)) for kind, span in edits)


def _anchor(span: Span) -> Hashable:
    file = span.file
    return file.path, file.original_offset(span.start), file.original_offset(span.end - 1)


def _line(span: Span) -> Hashable:
    """Names a line by the end of it, in the text as it was read."""
    file = span.file
    ends = [*file.line_starts[1:], len(file.text)]
    return file.path, file.original_offset(ends[span.line - 1] - 1)


def _mismatches(state: _State) -> Counter[_Pair]:
    span, times = state.run.sources.span, Counter[_Pair]()
    for mismatch, number in state.run.record.counts.items():
        origin, meeting = span(origin_of(mismatch)), span(meeting_of(mismatch))
        times[_Pair(_line(origin), _line(meeting), mismatch.clash)] += number
    return times


def _meetings(state: _State) -> set[Hashable]:
    return {pair.meeting for pair in _mismatches(state)}


def _helps(before: _State, after: _State, fixed: Sequence[Finding]) -> bool:
    """Some mismatch has become rarer, and so has each that an edit was made for."""
    rarer = {pair[:2] for pair in _mismatches(before) - _mismatches(after)}
    aims = (
        (_line(one.at.span), _line(one.related.span))
        for one in fixed
        if one.is_observed and one.related
    )
    return bool(rarer) and all(aim in rarer for aim in aims)
