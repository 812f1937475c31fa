"""`placefix verify`"""

from typing import Annotated

import typer

from placefix.cli import options


def verify(
    script: Annotated[
        str,
        typer.Argument(metavar="SCRIPT", help="A Python file or a notebook; with -m, a module."),
    ],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="ARG", help="Passed on to the program.")
    ] = None,
    module: Annotated[
        bool, typer.Option("-m", "--module", help="Run a module, as python -m does.")
    ] = False,
    python: Annotated[
        str | None,
        typer.Option(
            metavar="EXE",
            help="The interpreter that has torch (default: the active environment's).",
        ),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Stop after N optimizer steps.")
    ] = None,
    output_format: options.OutputFormat = options.Format.FULL,
    fix: Annotated[
        bool, typer.Option("--fix", help="Repair what the run found: show the diff, ask, write.")
    ] = False,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
    unsafe_fixes: options.UnsafeFixes = None,
) -> None:
    """Run a program on a simulated GPU and list every device mismatch.

    This is the only command that runs your code. It runs for real, on the CPU: whatever the
    program writes, downloads or deletes, it does here too. Options go before SCRIPT.

    Exits with 0 when the run is clean, 1 on mismatches, and 2 when the program fails for another
    reason or torch is missing.
    """
    from placefix.cli.simulation import Fixing, read_program, simulate
    from placefix.cli.terminal import fail

    if not fix and (dry_run or yes or unsafe_fixes is not None):
        fail("--dry-run, --yes and --unsafe-fixes need --fix")
    if fix and output_format not in (options.Format.FULL, options.Format.CONCISE):
        fail(f"--fix shows a diff, so it cannot be combined with --output-format {output_format}")
    program = read_program(script, arguments or [], is_module=module)
    fixing = Fixing(dry_run, yes, unsafe_fixes) if fix else None
    raise typer.Exit(simulate(program, python, steps, output_format, fixing))
