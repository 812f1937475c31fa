"""`placefix fix`"""

from typing import Annotated

import typer

from placefix.cli import options


def fix(
    paths: options.Paths = None,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
    interactive: Annotated[
        bool, typer.Option("--interactive", "-i", help="Ask about each change in turn.")
    ] = False,
    verify: options.Verify = None,
    python: options.Python = None,
    steps: options.Steps = None,
    unsafe_fixes: options.UnsafeFixes = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    show_unseen: options.ShowUnseen = False,
    no_cache: options.NoCache = False,
    stdin_filename: options.StdinFilename = None,
) -> None:
    """Repair device mismatches: show the diff, ask, and write.

    Given standard input, it prints the repaired code and writes no file.
    """
    from placefix.cli.inputs import read_inputs
    from placefix.cli.interactive import check_can_ask, choose_changes
    from placefix.cli.review import comparison, review
    from placefix.cli.terminal import err, progress_bar
    from placefix.engine import run
    from placefix.report.blind_spots import unseen_lines
    from placefix.simulate.protocol import Backend

    if interactive:
        check_can_ask(paths, stdin_filename, is_answered=yes or dry_run)
    inputs = read_inputs(
        paths,
        select=select,
        ignore=ignore,
        exclude=exclude,
        unsafe_fixes=unsafe_fixes,
        stdin_filename=stdin_filename,
    )
    compare = comparison(inputs, verify, python, steps, Backend.GPU, "repair")
    if interactive:
        outcome, yes = choose_changes(inputs), True
    else:
        store = None if no_cache else inputs.store()
        with progress_bar() as progress:
            outcome = run.fix(inputs.files, inputs.settings, progress=progress, store=store)
    status = review(outcome, inputs, dry_run=dry_run, yes=yes, compare=compare)
    err.print(*unseen_lines(outcome.blind_spots, is_listed=show_unseen))
    raise typer.Exit(status)
