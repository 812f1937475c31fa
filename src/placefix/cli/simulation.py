"""The work of `placefix verify`: start the run, and report on it."""

from __future__ import annotations

from pathlib import Path

import typer

from placefix.cli.findings import show_findings
from placefix.cli.options import Format
from placefix.cli.terminal import err, fail
from placefix.report.text import error_line
from placefix.report.words import count
from placefix.simulate.protocol import Ending, Outcome
from placefix.source.discover import real_path
from placefix.source.problem import FileProblem
from placefix.source.read import read_source
from placefix.verify.findings import distinct, finding_for
from placefix.verify.interpreter import active_interpreter, named_interpreter
from placefix.verify.process import Program, Run, run_simulated
from placefix.verify.sources import Sources


def simulate(
    script: str,
    arguments: list[str],
    *,
    is_module: bool,
    python: str | None,
    steps: int | None,
    output_format: Format,
) -> int:
    program = read_program(script, arguments, is_module)
    run = start(program, python, steps, output_format in (Format.JSON, Format.SARIF))
    sources = Sources(filter(None, [program.notebook]))
    findings = [finding_for(group, sources) for group in distinct(run.counts)]
    show_findings(findings, output_format=output_format)
    assert run.ending
    return 2 if sum_up(run.ending, len(findings), sources) else int(bool(findings))


def read_program(script: str, arguments: list[str], is_module: bool) -> Program:
    if is_module:
        return Program(script, arguments, is_module=True)
    try:
        file = read_source(real_path(Path(script)))
    except FileProblem as problem:
        problems: tuple[FileProblem, ...] = (problem,)
    else:
        problems = file.skipped
    if problems:
        show_findings((), problems)
        raise typer.Exit(2)
    return Program(script, arguments, notebook=file if file.path.suffix == ".ipynb" else None)


def start(program: Program, python: str | None, steps: int | None, keep_stdout_clear: bool) -> Run:
    interpreter = active_interpreter() if python is None else named_interpreter(python)
    if interpreter is None:
        fail(f"--python {python}: no such interpreter")
    try:
        run = run_simulated(program, interpreter, steps=steps, keep_stdout_clear=keep_stdout_clear)
    except OSError as error:
        fail(f"{interpreter} cannot be started: {error.strerror}")
    if run.ending is None:
        fail(f"{interpreter} did not start the simulation; is it Python 3.10 or newer?")
    if run.ending.outcome is Outcome.NO_TORCH:
        fail(f"{interpreter}: {run.ending.detail}; name another interpreter with --python")
    return run


def sum_up(ending: Ending, mismatches: int, sources: Sources) -> bool:
    """Print the closing lines, and say whether the program failed."""
    found = count(mismatches, "mismatch", "mismatches") if mismatches else "No mismatches"
    steps = count(ending.steps, "training step")
    extent = {
        Outcome.FINISHED: f"in the whole run ({steps})" if ending.steps else "in the whole run",
        Outcome.STEPS: f"in the first {steps}",
        Outcome.INTERRUPTED: "before the run was interrupted",
    }.get(ending.outcome, "before the program stopped")
    failed = ending.outcome in (Outcome.FAILED, Outcome.UNSUPPORTED)
    if failed:
        where = f"{sources.name(ending.place)}: " if ending.place else ""
        lead = "the program failed: " if ending.outcome is Outcome.FAILED else ""
        err.print(error_line(f"{where}{lead}{ending.detail}"))
    err.print(f"{found} {extent}.")
    if not failed and not mismatches and ending.device_operations == 0:
        err.print("Nothing ran on the simulated GPU, so the run shows nothing about placement.")
    return failed
