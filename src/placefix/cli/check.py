"""`placefix check`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from placefix.cli import options


def check(
    paths: options.Paths = None,
    output_format: options.OutputFormat = options.Format.FULL,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    stdin_filename: options.StdinFilename = None,
    show_unseen: options.ShowUnseen = False,
    no_cache: options.NoCache = False,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="Report only findings not in this file."),
    ] = None,
    write_baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="Record the findings for --baseline."),
    ] = None,
) -> None:
    """List the places where tensors on different devices meet."""
    from placefix.cli import baseline as baselines
    from placefix.cli.findings import exit_code, show_findings, show_warnings
    from placefix.cli.inputs import read_inputs
    from placefix.cli.terminal import err, fail, progress_bar
    from placefix.engine import run
    from placefix.report.blind_spots import unseen_lines
    from placefix.report.summary import check_summary, device_hint

    if baseline and write_baseline:
        fail("--baseline and --write-baseline cannot be combined")
    inputs = read_inputs(
        paths, select=select, ignore=ignore, exclude=exclude, stdin_filename=stdin_filename
    )
    path = baseline or write_baseline
    known = baselines.load(path, missing_ok=baseline is None) if path else None
    store = None if no_cache else inputs.store()
    with progress_bar() as progress:
        outcome = run.check(inputs.files, inputs.settings, progress=progress, store=store)
    outcome = inputs.add_problems(outcome)
    written = known and write_baseline and baselines.save(known, write_baseline, outcome, inputs)
    notes: list[str] = []
    if written:
        outcome = replace(outcome, findings=())
    elif known:
        outcome, notes = baselines.only_new(known, outcome, inputs)
    notes += unseen_lines(outcome.blind_spots, is_listed=show_unseen)
    notes += device_hint(inputs.files)
    show_findings(outcome.findings, outcome.problems, output_format)
    show_warnings(inputs.files)
    err.print(written or check_summary(outcome.findings, inputs.count_analysed(outcome)), *notes)
    raise typer.Exit(exit_code(outcome.problems, work_remains=bool(outcome.findings)))
