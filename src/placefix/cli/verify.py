"""`placefix verify`"""

from typing import Annotated

import typer

from placefix.cli import options
from placefix.simulate.protocol import Backend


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
    on: Annotated[
        Backend, typer.Option(help="The simulated GPU, or torch_xla's real runtime on the CPU.")
    ] = Backend.GPU,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="ORIGINAL",
            help="Compare with the run of this folder, script or git revision, step by step.",
        ),
    ] = None,
    python: options.Python = None,
    steps: options.Steps = None,
    scratch: Annotated[
        bool,
        typer.Option("--scratch", help="Discard what the program writes in the project."),
    ] = False,
    output_format: options.OutputFormat = options.Format.FULL,
    fix: Annotated[
        bool, typer.Option("--fix", help="Repair what the run found: show the diff, ask, write.")
    ] = False,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
    unsafe_fixes: options.UnsafeFixes = None,
) -> None:
    """Run a program on a simulated GPU or on XLA.

    This runs your code for real, on the CPU, alone or beside its original. With --against, --fix or
    --scratch, what it writes or deletes in the project goes to a scratch area. Options go before
    SCRIPT.

    Exits with 0 when the run is clean; 1 on mismatches, or when a port crashes, trains wrongly,
    keeps compiling or differs; and 2 when there is no verdict.
    """
    from placefix.cli.judging import compare, show_judgement
    from placefix.cli.programs import read_program
    from placefix.cli.simulation import Fixing, program_output, simulate
    from placefix.cli.terminal import fail
    from placefix.verify.judgement import judge_alone
    from placefix.verify.original import original_version
    from placefix.verify.process import run_program
    from placefix.verify.program import ON_DISK, CannotRun

    if not fix and (dry_run or yes or unsafe_fixes is not None):
        fail("--dry-run, --yes and --unsafe-fixes need --fix")
    if fix and output_format not in (options.Format.FULL, options.Format.CONCISE):
        fail(f"--fix shows a diff, so it cannot be combined with --output-format {output_format}")
    if fix and (on is Backend.XLA or against is not None):
        fail("--fix cannot be combined with --on xla or --against")
    program = read_program(script, arguments or [], python, steps, is_module=module)
    try:
        if against is not None:
            judgement = compare(program, original_version(against, program), ON_DISK, on)
            code = show_judgement(judgement, output_format)
        elif on is Backend.XLA:
            version, output = ON_DISK if scratch else None, program_output(output_format)
            run = run_program(program, version, backend=on, output=output)
            code = show_judgement(judge_alone(run, program), output_format)
        else:
            fixing = Fixing(dry_run, yes, unsafe_fixes) if fix else None
            code = simulate(program, output_format, fixing, scratch=scratch)
    except CannotRun as error:
        fail(str(error))
    raise typer.Exit(code)
