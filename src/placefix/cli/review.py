"""What every command that edits goes through: show the diff, get consent, write, sum up."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from rich.text import Text

from placefix.cli.findings import exit_code, show_findings, show_warnings
from placefix.cli.inputs import Inputs
from placefix.cli.terminal import Stream, ask, can_ask, err, fail, out
from placefix.engine.outcome import Outcome
from placefix.engine.settings import known_rules
from placefix.engine.write import Written, write, write_copy
from placefix.migrate.common.step import Target
from placefix.report.diff import readable_diff
from placefix.report.patch import patch
from placefix.report.summary import (
    changes_summary,
    device_hint,
    left_summary,
    ported_table,
    unchanged_summary,
)
from placefix.report.text import by_consequence, full
from placefix.report.words import count, location
from placefix.simulate.protocol import Backend

Compare = Callable[[Outcome, Stream], int]


def comparison(
    inputs: Inputs,
    command: str | None,
    python: str | None,
    steps: int | None,
    backend: Backend,
    subject: str,
) -> Compare | None:
    """What `--verify COMMAND` asks for. Wrong usage shows at once, before any analysis."""
    if command is None:
        if python or steps:
            fail("--python and --steps need --verify")
        return None
    if inputs.stdin is not None:
        fail("--verify cannot be combined with standard input")
    from placefix.cli.judging import compare_edits
    from placefix.cli.programs import read_command

    return partial(compare_edits, read_command(command, python, steps), backend, subject)


def review(
    outcome: Outcome,
    inputs: Inputs,
    *,
    dry_run: bool,
    yes: bool,
    target: Target | None = None,
    output: Path | None = None,
    compare: Compare | None = None,
) -> int:
    """Return the exit code. With `output`, a changed copy is written and the original kept.

    `compare` runs the program with the changes, shows the verdict and returns its exit code.
    """
    outcome = inputs.add_problems(outcome)
    problems, changes = list(outcome.problems), changes_summary(outcome)
    as_patch = dry_run and not out.is_terminal
    as_filter = inputs.stdin is not None and not dry_run
    report = err if as_patch or as_filter else out

    if inputs.stdin is not None and as_filter:
        out.write(outcome.changes[0].after.encode() if outcome.changes else inputs.stdin)
    elif as_patch:
        _show_patch(outcome, inputs.folder)
    else:
        out.print(*map(readable_diff, outcome.changes))

    failure = compare(outcome, report) if compare and outcome.changes else 0
    done = False
    where = f" to {location(output)}" if output else ""
    if not outcome.changes and not output:
        done, verdict = True, unchanged_summary(outcome.findings, inputs.count_analysed(outcome))
    elif as_filter:
        done, verdict = True, f"Made {changes}."
    elif dry_run:
        verdict = f"Would write {changes}{where}."
    elif failure and not (can_ask() and ask(f"The comparison failed. Write {changes} anyway?")):
        verdict = "Nothing was written, because the comparison failed."
    elif not yes and not can_ask():
        verdict = f"Nothing was written. Run again with --yes to write {changes}{where}."
    elif not (yes or failure or ask(f"Write {changes}{where}?")):
        verdict = "Nothing was written."
    else:
        written = write_copy(outcome, inputs.paths[0], output) if output else write(outcome)
        problems += written.problems
        done = not written.problems
        verdict = f"Wrote {changes}{where}." if done else _partly_written(outcome, written)

    _show_rest(outcome, report, target, done=done, output=output)
    show_findings((), problems)
    edited = {change.before: change.after for change in outcome.changes if done and not output}
    show_warnings(edited.get(file, file) for file in inputs.files)
    err.print(verdict, *([left_summary(outcome.findings)] if outcome.findings else []))
    err.print(*([] if target else device_hint(inputs.files)))
    return max(failure, exit_code(problems, work_remains=bool(outcome.findings) or not done))


def _show_patch(outcome: Outcome, folder: Path) -> None:
    here = Path.cwd()
    base = here if folder.is_relative_to(here) else folder  # git refuses names with `..`
    for change in outcome.changes:
        out.write(patch(change, base))
    if outcome.changes and base != here:
        err.print(f"Apply this patch in {location(base)}.")


def _partly_written(outcome: Outcome, written: Written) -> str:
    return f"Wrote {len(written.paths):,} of {count(len(outcome.changes), 'changed file')}."


def _show_rest(
    outcome: Outcome, stream: Stream, target: Target | None, *, done: bool, output: Path | None
) -> None:
    if target and outcome.fixed:
        heading = "Ported:" if done else "The diff ports:"
        stream.print(Text(heading, "bold"), ported_table(outcome, known_rules() | target.rules), "")
    if outcome.findings:
        heading = "Not ported" if target else "Not fixed"
        aside = "" if done else " (line numbers are those after the diff)"
        if done and output:
            aside = f" (line numbers are those of the copy, {location(output)})"
        stream.print(Text(f"{heading}{aside}:\n", "bold"))
        stream.print(*by_consequence(outcome.findings) if target else map(full, outcome.findings))
    if target and outcome.fixed:
        stream.print(*(Text.assemble(("note", "bold"), f": {note}") for note in target.notes))
