"""Applies fixes round after round, until the rules have nothing more to repair."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from placefix.analysis import Analysis
from placefix.engine.apply import apply_fixes, rewrite
from placefix.engine.checker import checked
from placefix.engine.findings import Key, find, key, paths_of, screen, withhold
from placefix.engine.footprint import changes_of, compatible
from placefix.engine.garbage import Collector, existing_objects_skipped
from placefix.engine.orphans import names_removed, orphaned_imports
from placefix.engine.outcome import FileChange, Outcome
from placefix.interpreter.links import Links
from placefix.model.finding import Finding, Safety
from placefix.model.settings import Settings
from placefix.rewrite.piece import Refusal
from placefix.rule import Rule
from placefix.semantic.modules import Address
from placefix.source.file import SourceFile
from placefix.source.syntax import TOO_DEEP

MAX_ROUNDS = 20  # of one stage; a chain of fixes is a few rounds long

Progress = Callable[[int, int], None]  # files analysed, files in all
Stage = Sequence[Rule]
Unsettled = set[tuple[str, Path]]  # a rule, and a file in which its fixes never end


class Session:
    """One run over a project, whose texts it updates.

    Only the `named` files are edited; those in `context` are analysed for what they do to them.
    """

    def __init__(
        self,
        analysis: Analysis,
        named: Iterable[Path],
        unsafe_fixes: bool,
        context: Iterable[Path] = (),
        may_fix: Callable[[Finding], bool] = lambda finding: True,
    ) -> None:
        self._may_fix = may_fix
        self.analysis, self.named, self.unsafe_fixes = analysis, set(named), unsafe_fixes
        self._analysed = self.named.union(context)
        self._unsettled: Unsettled = set()
        self._too_deep: set[Path] = set()
        self._cited: set[Address] = set()
        self._collector = Collector()
        # Facts keep what rules derive from them, which the next stage can use if nothing changed.
        self._analyze = lru_cache(maxsize=1)(analysis.facts)
        self._forget_edits()

    def run(
        self, stages: Sequence[Stage], reports: Stage = (), first: Sequence[Stage] = ()
    ) -> Outcome:
        """Bring each stage to a fixed point, and list what they and `reports` still find.

        The stages in `first` come to rest before the others start, and do not run again.
        """
        while unsettled := self._run_stages(first) or self._run_stages(stages):
            self.undo()
            self._unsettled |= unsettled
        self._remove_orphaned_imports()
        left: dict[Key, Finding] = {}
        for stage in first:
            left |= {one: found for one, found in self._findings(stage).items() if not found.fix}
        for stage in (*stages, reports):
            left |= self._findings(stage)
        files = self.analysis.files
        changes = (FileChange(before, files[path]) for path, before in sorted(self._before.items()))
        outcome = without_findings(self.analysis, self.named)
        too_deep = (files[path].problem(TOO_DEEP) for path in sorted(self._too_deep & self.named))
        return replace(
            outcome,
            findings=tuple(left[one] for one in sorted(left)),
            fixed=tuple(self._fixed),
            changes=tuple(change for change in changes if change.before.text != change.after.text),
            problems=(*outcome.problems, *too_deep),
            tied=tuple(self._tied),
        )

    def links(self) -> Links:
        """What the run came to rest on, and to point at."""
        project = self.analysis.project
        words = frozenset(project.searched)
        mentioning = tuple(file.path for word in words for file in project.files_with(word))
        project.searched.clear()
        answers = self.analysis.clues.take_answers()
        own = Links(reads=mentioning, words=words, cites=frozenset(self._cited), answers=answers)
        return own.union(*map(self.analysis.links, self.named))

    def undo(self) -> None:
        """Give the project its first texts back."""
        for file in self._before.values():
            self.analysis.update(file)
        self._forget_edits()

    def _forget_edits(self) -> None:
        self._analyze.cache_clear()
        self._before: dict[Path, SourceFile] = {}
        self._fixed: list[Finding] = []
        self._tied: list[frozenset[Path]] = []
        self._lost_names: defaultdict[Path, set[str]] = defaultdict(set)
        self._found: dict[tuple[Rule, ...], dict[Key, Finding]] = {}
        self._edited_since: dict[tuple[Rule, ...], set[Path]] = {}

    def _run_stages(self, stages: Sequence[Stage]) -> Unsettled:
        """A later stage can give an earlier one new work, so repeat them until all rest."""
        for _ in range(MAX_ROUNDS):
            done = len(self._fixed)
            for stage in stages:
                if unsettled := self._settle(stage):
                    return unsettled
            if len(self._fixed) == done:
                return set()
        return _culprits(self._fixed[done:])

    def _settle(self, stage: Stage) -> Unsettled:
        rounds = 0
        while ready := self._ready(found := self._findings(stage)):
            result = apply_fixes(list(compatible(ready)), self._tree)
            for finding, reason in result.refused:
                found[key(finding)] = withhold(finding, reason)
            self._record(result.applied)
            self._update(result.files)
            rounds += bool(result.applied)
            if rounds > MAX_ROUNDS:
                return _culprits(result.applied)
        return set()

    def _ready(self, found: dict[Key, Finding]) -> list[Finding]:
        allowed = {Safety.SAFE, Safety.UNSAFE} if self.unsafe_fixes else {Safety.SAFE}
        fixable = (finding for finding in found.values() if finding.safety in allowed)
        return sorted(filter(self._may_fix, fixable), key=key)

    def _findings(self, stage: Stage) -> dict[Key, Finding]:
        """The findings of a stage, of which only those that an edit can have changed are redone."""
        rules = tuple(stage)
        found, paths = self._found.get(rules), self._analysed
        if found is None:
            found = self._found[rules] = {}
        else:
            edited = self._edited_since[rules]
            paths = self.analysis.affected_by(edited) if edited else set()
            stale = [old for old in found.values() if not paths.isdisjoint(paths_of(old))]
            for old in stale:
                del found[key(old)]
            # One finding may have stood for the runs of several files.
            paths |= self.analysis.affected_by(set().union(*map(paths_of, stale)))
        self._edited_since[rules] = set()
        if rules and (sources := sorted(paths & self._analysed)):
            new, too_deep = find(self._analyze, tuple(sources), rules)
            self._too_deep |= too_deep
            self._cited.update(*map(self._addresses, new))
            for one, finding in screen(checked(self.analysis, new), self.named).items():
                if (finding.rule, finding.at.span.file.path) in self._unsettled and finding.fix:
                    finding = withhold(finding, "applying the fix does not make the finding go")
                found.setdefault(one, finding)
        return found

    def _addresses(self, finding: Finding) -> Iterator[Address]:
        yield from map(Address, paths_of(finding))
        for change in changes_of(finding):
            for node in change.nodes:
                yield self.analysis.project.address(change.file.path, node.lineno)

    def _record(self, applied: Sequence[Finding]) -> None:
        edited = {change.file.path for finding in applied for change in changes_of(finding)}
        # A fix may build on an earlier round's, by passing a parameter that was added there.
        for earlier in self._before if edited else ():
            if later := edited & self.analysis.affected_by([earlier]):
                self._tied.append(frozenset({earlier, *later}))
        for finding in applied:
            self._fixed.append(finding)
            self._tied.append(frozenset(change.file.path for change in changes_of(finding)))
            for change in changes_of(finding):
                self._lost_names[change.file.path] |= names_removed(change)

    def _tree(self, file: SourceFile) -> ast.Module:
        is_current = self.analysis.files[file.path] is file
        module = self.analysis.project.module(file.path) if is_current else None
        return module.tree if module else file.parse()

    def _update(self, files: Sequence[SourceFile]) -> None:
        before = self.analysis.lines_interpreted()
        for file in files:
            self._before.setdefault(file.path, self.analysis.files[file.path])
            self.analysis.update(file)
            self._analyze.cache_clear()
            for edited in self._edited_since.values():
                edited.add(file.path)
        if stale := before - self.analysis.lines_interpreted():
            self._collector.note_stale(stale / before)

    def _remove_orphaned_imports(self) -> None:
        files = self.analysis.files
        for path, names in self._lost_names.items():
            if names:
                file = files[path]
                tree = self._tree(file)
                others = self.analysis.project.files_with(path.stem)
                if changes := list(orphaned_imports(file, tree, names, others)):
                    with suppress(Refusal):  # an unused import does no harm
                        self._update([rewrite(file, tree, changes)[1]])


@contextmanager
def session_over(
    analysis: Analysis, paths: Set[Path], settings: Settings, progress: Progress | None
) -> Iterator[Session]:
    """A session that holds all its files in memory."""
    named = sorted(paths)
    for path in named:
        analysis.project.module(path)
    with existing_objects_skipped():
        if progress:
            for done, path in enumerate(named, start=1):
                analysis.links(path)
                progress(done, len(named))
        yield Session(analysis, named, settings.unsafe_fixes)


def without_findings(analysis: Analysis, paths: Set[Path]) -> Outcome:
    """What could not be read or followed in some files."""
    problems = [problem for problem in analysis.problems if problem.path in paths]
    problems += (problem for path in sorted(paths) for problem in analysis.files[path].skipped)
    return Outcome(problems=tuple(problems), blind_spots=tuple(analysis.blind_spots(paths)))


def _culprits(findings: Iterable[Finding]) -> Unsettled:
    return {(finding.rule, finding.at.span.file.path) for finding in findings}
