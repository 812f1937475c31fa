"""Splits a run of `fix` into proposals that can each be accepted or declined.

A proposal is a whole repair: the fixes that share an edit or a meeting, and every fix that they
make necessary. Each is worked out on the text as the earlier answers left it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from placefix.engine.findings import withhold
from placefix.engine.footprint import changes_of, identity
from placefix.engine.outcome import FileChange, Outcome
from placefix.engine.session import Session, Stage
from placefix.model.changes import AddDefinition, AddImport
from placefix.model.finding import Finding, Label, Safety


class Anchor(NamedTuple):
    """A position that stays the same while fixes edit the text around it."""

    path: Path
    offset: int | None  # in the text as it was read; None in code that a fix wrote


Fault = tuple[str, Anchor]  # a rule, and what it blames


@dataclass(frozen=True)
class Proposal:
    faults: frozenset[Fault]
    outcome: Outcome  # of this proposal alone


class Stepwise:
    def __init__(self, session: Session, rules: Stage) -> None:
        self._first, self._rules = session, rules
        self._latest = session.run([], rules)
        self._accepted: list[Outcome] = []
        self._tied: list[frozenset[Path]] = []
        self._proposed: set[Fault] = set()
        self._declined: set[Fault] = set()
        self._blocked: set[Fault] = set()

    def proposals(self) -> Iterator[Proposal]:
        """Yield proposals until none is left. One that is not accepted counts as declined."""
        while candidates := self._candidates():
            faults = _linked(candidates)
            proposal = self._propose(faults)
            self._proposed |= proposal.faults if proposal else faults
            if proposal is None:
                self._blocked |= faults
                self._declined |= faults
            elif not proposal.outcome.changes:  # its findings now say why they cannot be fixed
                self.accept(proposal)
            else:
                yield proposal
                if self._latest is not proposal.outcome:
                    self._declined |= proposal.faults

    def accept(self, proposal: Proposal) -> None:
        project, edited = self._first.analysis, {change.path for change in proposal.outcome.changes}
        # It may build on an earlier proposal, by passing a parameter that was added there.
        earlier = {change.path for outcome in self._accepted for change in outcome.changes}
        needed = (path for path in earlier if edited & project.affected_by([path]))
        self._tied.append(frozenset(edited.union(needed)))
        for change in proposal.outcome.changes:
            project.update(change.after)
        self._accepted.append(proposal.outcome)
        self._latest = proposal.outcome

    def accept_rest(self) -> None:
        """Accept all that has not been declined."""
        if proposal := self._propose({*map(_fault, self._candidates())}):
            self.accept(proposal)
        for proposal in self.proposals():
            self.accept(proposal)

    def outcome(self) -> Outcome:
        """The accepted proposals as one."""
        changes = [change for outcome in self._accepted for change in outcome.changes]
        before = {change.path: change.before for change in reversed(changes)}
        after = {change.path: change.after for change in changes}
        return replace(
            self._latest,
            findings=tuple(map(self._with_note, self._latest.findings)),
            fixed=tuple(finding for outcome in self._accepted for finding in outcome.fixed),
            changes=tuple(FileChange(before[path], after[path]) for path in sorted(after)),
            tied=tuple(self._tied),
        )

    def _candidates(self) -> list[Finding]:
        allowed = (Safety.SAFE, Safety.UNSAFE) if self._first.unsafe_fixes else (Safety.SAFE,)
        fixable = (finding for finding in self._latest.findings if finding.safety in allowed)
        return [finding for finding in fixable if _fault(finding) not in self._proposed]

    def _propose(self, faults: set[Fault]) -> Proposal | None:
        """Repair some faults and what follows from that; None if it needs a declined fix."""
        known = _fixable(self._latest)
        while True:
            held = {fault for fault, _ in known}.union(self._declined) - faults
            outcome = self._run(held)
            # A value that was moved may meet one that still waits for its own fix.
            needed = {fault for fault, _ in _fixable(outcome) - known} & held
            if needed & self._declined:
                return None
            if not needed:
                return Proposal(frozenset(faults), outcome)
            faults = faults | needed

    def _run(self, held: set[Fault]) -> Outcome:
        first = self._first
        session = Session(
            first.analysis,
            first.named,
            first.unsafe_fixes,
            may_fix=lambda finding: _fault(finding) not in held,
        )
        try:
            return session.run([self._rules])
        finally:
            session.undo()

    def _with_note(self, finding: Finding) -> Finding:
        if _fault(finding) in self._blocked:
            return withhold(finding, "it only works together with a change that you declined")
        return finding


def _anchor(label: Label) -> Anchor:
    file = label.span.file
    return Anchor(file.path, file.original_offset(label.span.start))


def _fault(finding: Finding) -> Fault:
    return finding.rule, _anchor(finding.at)


def _fixable(outcome: Outcome) -> set[tuple[Fault, Anchor | None]]:
    """Each fault that is left with a fix, and where it shows."""
    fixable = (finding for finding in outcome.findings if finding.fix)
    return {(_fault(one), _anchor(one.related) if one.related else None) for one in fixable}


def _links(finding: Finding) -> set[Hashable]:
    """Fixes with one of these in common go together. A shared import or helper is no link."""
    own = (one for one in changes_of(finding) if not isinstance(one, AddImport | AddDefinition))
    meeting = [finding.related.span] if finding.related else []
    return {_fault(finding), *meeting, *map(identity, own)}


def _linked(findings: Iterable[Finding]) -> set[Fault]:
    """The fault of the first finding, and those linked to it, directly or through others."""
    first, *others = ((_fault(finding), _links(finding)) for finding in findings)
    faults, links = {first[0]}, first[1]
    while joining := [pair for pair in others if not links.isdisjoint(pair[1])]:
        others = [pair for pair in others if links.isdisjoint(pair[1])]
        for fault, more in joining:
            faults.add(fault)
            links |= more
    return faults
