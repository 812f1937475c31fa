"""`placefix fix --interactive`: asks about each change in turn."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path

from rich.text import Text

from placefix.cli.inputs import Inputs
from placefix.cli.terminal import can_ask, err, fail, out, progress_bar, prompt
from placefix.engine import run
from placefix.engine.outcome import Outcome
from placefix.model.finding import Safety
from placefix.report.diff import readable_diff
from placefix.report.text import concise

_HELP = """\
y, yes   make this change
n, no    leave it out
a, all   make this change and all later ones
q, quit  leave out this change and all later ones; write those accepted so far
Ctrl-C   write nothing"""


class _Answer(StrEnum):
    YES = "yes"
    NO = "no"
    ALL = "all"
    QUIT = "quit"


def check_can_ask(paths: list[Path] | None, stdin_name: Path | None, *, is_answered: bool) -> None:
    if is_answered:
        fail("--interactive cannot be combined with --yes or --dry-run")
    if stdin_name or Path("-") in (paths or ()):
        fail("--interactive reads your answers from standard input, so name files instead")
    if not can_ask():
        fail("--interactive needs a terminal")


def choose_changes(inputs: Inputs) -> Outcome:
    """Return what the user accepted. Nothing is written yet."""
    with progress_bar() as progress:
        stepwise = run.fix_stepwise(inputs.files, inputs.settings, progress=progress)
    for proposal in stepwise.proposals():
        fixed = proposal.outcome.fixed
        out.print(*map(concise, fixed), *map(readable_diff, proposal.outcome.changes))
        is_unsafe = any(finding.safety is Safety.UNSAFE for finding in fixed)
        answer = _ask("Make this unsafe change?" if is_unsafe else "Make this change?")
        if answer in (_Answer.YES, _Answer.ALL):
            stepwise.accept(proposal)
        if answer is _Answer.ALL:
            stepwise.accept_rest()
        if answer in (_Answer.ALL, _Answer.QUIT):
            break
    outcome = stepwise.outcome()
    if outcome.changes:
        out.print(Text("All the accepted changes:\n", "bold"))
    return outcome


def _ask(question: str) -> _Answer:
    while (typed := prompt(Text.assemble((question, "bold"), " [y,n,a,q,?] "))) is not None:
        for answer in _Answer:
            if typed in (answer, answer[0]):
                err.print("")
                return answer
        err.print(_HELP)
    return _Answer.QUIT
