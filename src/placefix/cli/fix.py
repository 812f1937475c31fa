"""`placefix fix`"""

import typer

from placefix.cli import options


def fix(
    paths: options.Paths = None,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
    unsafe_fixes: options.UnsafeFixes = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    stdin_filename: options.StdinFilename = None,
) -> None:
    """Repair device mismatches: show the diff, ask, and write.

    Given standard input, it prints the repaired code and writes no file.
    """
    from placefix.cli.inputs import read_inputs
    from placefix.cli.review import review
    from placefix.cli.terminal import progress_bar
    from placefix.engine import run

    inputs = read_inputs(
        paths,
        select=select,
        ignore=ignore,
        exclude=exclude,
        unsafe_fixes=unsafe_fixes,
        stdin_filename=stdin_filename,
    )
    with progress_bar() as progress:
        outcome = run.fix(inputs.files, inputs.settings, progress=progress)
    raise typer.Exit(review(outcome, inputs, dry_run=dry_run, yes=yes))
