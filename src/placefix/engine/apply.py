"""Renders and verifies the fixes of one round. A bad fix is dropped, and only that one."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from placefix.engine.footprint import changes_of, distinct
from placefix.model.changes import Change, Edit, apply_edits
from placefix.model.finding import Finding
from placefix.rewrite.piece import Refusal
from placefix.source.file import SourceFile, Splice
from placefix.source.problem import FileProblem

TreeOf = Callable[[SourceFile], ast.Module]


@dataclass
class Round:
    files: list[SourceFile] = field(default_factory=list)  # with their new text
    applied: list[Finding] = field(default_factory=list)
    refused: list[tuple[Finding, str]] = field(default_factory=list)


def apply_fixes(findings: Sequence[Finding], tree_of: TreeOf) -> Round:
    """Apply compatible fixes, each to all of its files or to none."""
    wanted: defaultdict[SourceFile, dict[int, list[Change]]] = defaultdict(dict)
    for number, finding in enumerate(findings):
        for change in changes_of(finding):
            wanted[change.file].setdefault(number, []).append(change)

    results: dict[SourceFile, SourceFile] = {}
    reasons: dict[int, str] = {}
    pending = dict.fromkeys(wanted)
    while pending:
        file, _ = pending.popitem()
        fixes = {number: fix for number, fix in wanted[file].items() if number not in reasons}
        attempt = _Attempt(file, tree_of(file), fixes)
        attempt.add(list(fixes))
        results[file] = attempt.result
        reasons |= attempt.reasons
        for number in attempt.reasons:  # take it back from the files that already have it
            others = (change.file for change in changes_of(findings[number]))
            pending |= {other: None for other in others if other is not file}

    changed = {file for file, result in results.items() if result.text != file.text}
    outcome = Round([result for file, result in results.items() if file in changed])
    for number, finding in enumerate(findings):
        if number not in reasons and any(change.file in changed for change in changes_of(finding)):
            outcome.applied.append(finding)
        else:
            outcome.refused.append((finding, reasons.get(number, "its edit would change nothing")))
    return outcome


def rewrite(
    file: SourceFile, tree: ast.Module, changes: Iterable[Change]
) -> tuple[list[Edit], SourceFile]:
    """Render and verify changes to one file, or raise `Refusal`."""
    from placefix.rewrite.render import render  # loading libcst takes longer than most checks

    edits = render(file, tree, distinct(changes))
    return edits, verified(edited(file, edits))


def edited(file: SourceFile, edits: Sequence[Edit]) -> SourceFile:
    """The file after edits that are in order. It remembers where its text came from."""
    splices = tuple(Splice(edit.start, edit.end, len(edit.text)) for edit in edits)
    return replace(file, text=apply_edits(file.text, edits), history=(*file.history, splices))


def verified(result: SourceFile) -> SourceFile:
    """Raise `Refusal` unless an edited file compiles and can be written."""
    try:
        result.compile()
        result.encode()
    except SyntaxError as error:
        raise Refusal(f"the file would not compile ({error.msg})") from None
    except (RecursionError, MemoryError):
        raise Refusal("the file is nested too deeply to compile") from None
    except FileProblem as problem:
        raise Refusal(problem.cause) from None
    return result


class _Attempt:
    """Applies all the fixes to one file at once, and bisects to find those that fail."""

    def __init__(self, file: SourceFile, tree: ast.Module, fixes: dict[int, list[Change]]) -> None:
        self.file, self.tree, self.fixes = file, tree, fixes
        self.result = file
        self.accepted: list[Change] = []
        self.reasons: dict[int, str] = {}

    def add(self, numbers: Sequence[int]) -> None:
        if not numbers:
            return
        changes = self.accepted + [change for number in numbers for change in self.fixes[number]]
        try:
            _, self.result = rewrite(self.file, self.tree, changes)
            self.accepted = changes
        except Refusal as refusal:
            if len(numbers) == 1:
                self.reasons[numbers[0]] = str(refusal)
            else:
                self.add(numbers[: len(numbers) // 2])
                self.add(numbers[len(numbers) // 2 :])
