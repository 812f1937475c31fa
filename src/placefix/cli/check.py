"""`placefix check`"""

import typer

from placefix.cli import options


def check(
    paths: options.Paths = None,
    output_format: options.OutputFormat = options.Format.FULL,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    stdin_filename: options.StdinFilename = None,
) -> None:
    """List the places where tensors on different devices meet."""
    from placefix.cli.findings import exit_code, show_findings
    from placefix.cli.inputs import read_inputs
    from placefix.cli.terminal import err, progress_bar
    from placefix.engine import run
    from placefix.report.summary import check_summary

    inputs = read_inputs(
        paths, select=select, ignore=ignore, exclude=exclude, stdin_filename=stdin_filename
    )
    with progress_bar() as progress:
        outcome = run.check(inputs.files, inputs.settings, progress=progress)
    outcome = inputs.add_problems(outcome)
    show_findings(outcome.findings, outcome.problems, output_format)
    err.print(check_summary(outcome.findings, inputs.count_analysed(outcome)))
    raise typer.Exit(exit_code(outcome.problems, work_remains=bool(outcome.findings)))
