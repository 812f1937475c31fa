"""`placefix migrate`"""

from pathlib import Path
from typing import Annotated

import typer

from placefix.cli import options


def _complete_target(incomplete: str) -> list[str]:
    from placefix.migrate.targets import all_targets

    return [name for name in all_targets() if name.startswith(incomplete)]


def migrate(
    to: Annotated[
        str,
        typer.Option(
            metavar="TARGET",
            autocompletion=_complete_target,
            help="cuda (or gpu), xla or accelerator.",
        ),
    ],
    paths: options.Paths = None,
    multi_device: Annotated[
        bool, typer.Option("--multi-device", help="Use every XLA device of the host.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Write a ported copy here and keep the original."),
    ] = None,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
    verify: options.Verify = None,
    python: options.Python = None,
    steps: options.Steps = None,
    unsafe_fixes: options.UnsafeFixes = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    stdin_filename: options.StdinFilename = None,
) -> None:
    """Port code to another device, and list what is left to do."""
    from placefix.cli.inputs import read_inputs
    from placefix.cli.review import comparison, review
    from placefix.cli.terminal import fail, progress_bar
    from placefix.engine import run
    from placefix.engine.settings import unknown_name
    from placefix.migrate.targets import all_targets
    from placefix.simulate.protocol import Backend

    if to not in all_targets():
        fail(unknown_name("target", to, all_targets()))
    target = all_targets()[to]
    if multi_device:
        if target.multi_device is None:
            fail(f"--multi-device does not apply to --to {to}")
        target = target.multi_device
    inputs = read_inputs(
        paths,
        select=select,
        ignore=ignore,
        exclude=exclude,
        unsafe_fixes=unsafe_fixes,
        stdin_filename=stdin_filename,
        is_port=True,
    )
    if output and (len(inputs.paths) > 1 or inputs.stdin is not None):
        fail("--output copies one file or one folder; name exactly one")
    backend = Backend.XLA if to == "xla" else Backend.GPU
    compare = comparison(inputs, verify, python, steps, backend, "port")
    with progress_bar() as progress:
        outcome = run.migrate(inputs.files, target, inputs.settings, progress=progress)
    raise typer.Exit(
        review(
            outcome, inputs, dry_run=dry_run, yes=yes, target=target, output=output, compare=compare
        )
    )
