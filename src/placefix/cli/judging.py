"""Runs a program on XLA, or beside its original, and shows the verdict."""

from __future__ import annotations

from rich.text import Text

from placefix.cli.findings import show_findings
from placefix.cli.options import Format
from placefix.cli.terminal import Stream, err, out, step_bar
from placefix.engine.outcome import Outcome
from placefix.report.words import printable
from placefix.simulate.protocol import Backend
from placefix.simulate.protocol import Outcome as RunOutcome
from placefix.verify.comparison import Comparison
from placefix.verify.costs import step_costs
from placefix.verify.deviations import losses_by_step
from placefix.verify.judgement import Judgement
from placefix.verify.program import ON_DISK, CannotRun, Program, Version
from placefix.verify.summary import details, json_judgement, verdict_line

LAST_LINES = 20  # of the output of a run that failed
WIDEST_PLOT = 80


def compare(
    program: Program, original: Version, port: Version, backend: Backend, *, subject: str = "port"
) -> Judgement:
    with step_bar() as progress:
        return Comparison(program, original, port, backend, progress, subject).judge()


def compare_edits(
    program: Program, backend: Backend, subject: str, outcome: Outcome, stream: Stream
) -> int:
    edited = Version.edited(outcome.changes)
    try:
        judgement = compare(program, ON_DISK, edited, backend, subject=subject)
    except CannotRun as error:
        judgement = Judgement(None, obstacle=str(error))
    code = show_judgement(judgement, stream=stream)
    err.print("")
    return code


def show_judgement(
    judgement: Judgement, output_format: Format = Format.FULL, stream: Stream = out
) -> int:
    """Return the exit code."""
    for run in filter(None, (judgement.original, judgement.port)):
        if run.ending.outcome is RunOutcome.FAILED and (lines := run.output.splitlines()):
            whose = "original" if run is judgement.original else judgement.subject
            err.print(Text(f"The output of the {whose} ends with:", "bold"))
            err.print(*(Text(f"  {printable(line)}", "dim") for line in lines[-LAST_LINES:]), "")
    if output_format is Format.JSON:
        stream.print(json_judgement(judgement))
    else:
        show_findings(judgement.findings, output_format=output_format, stream=stream)
    if output_format is Format.FULL and stream.is_terminal:
        _draw(judgement, stream)
    err.print(*map(printable, details(judgement)), verdict_line(judgement))
    return judgement.exit_code


def _draw(judgement: Judgement, stream: Stream) -> None:
    from placefix.verify.plots import compile_plot, loss_plot

    console, original, port = stream.console(), judgement.original, judgement.port
    if port is None or len(port.record.steps) < 2 or not console.encoding.startswith("utf"):
        return
    width = min(console.width, WIDEST_PLOT)
    steps = max(len(run.record.steps) for run in (original or port, port))
    before = losses_by_step(original.record) if original else {}
    plots = [loss_plot(before, losses_by_step(port.record), judgement.subject, steps, width)]
    if port.backend is Backend.XLA:
        plots.append(
            compile_plot([cost.compiles for cost in step_costs(port.record)], steps, width)
        )
    for plot in filter(None, plots):
        stream.print(plot, "")
