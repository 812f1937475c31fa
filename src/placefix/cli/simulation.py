"""The work of `placefix verify`: start the run, report on it, and offer repairs."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from pathlib import Path

from placefix.cli.findings import show_findings
from placefix.cli.inputs import read_inputs
from placefix.cli.options import Format
from placefix.cli.review import review
from placefix.cli.terminal import err, out, step_bar
from placefix.report.text import error_line
from placefix.report.words import Region, count, printable
from placefix.simulate.protocol import Comparing, Outcome
from placefix.source.problem import FileProblem
from placefix.verify.faults import mismatches
from placefix.verify.findings import distinct, origin_of
from placefix.verify.process import Output, Run, run_program
from placefix.verify.program import ON_DISK, Program
from placefix.verify.repair.search import Search


@dataclass(frozen=True)
class Fixing:
    dry_run: bool
    yes: bool
    unsafe_fixes: bool | None


def simulate(
    program: Program, output_format: Format, fixing: Fixing | None, *, scratch: bool
) -> int:
    """Return the exit code."""
    as_patch = fixing is not None and fixing.dry_run and not out.is_terminal
    started = time.time()
    run = run_program(
        program,
        ON_DISK if scratch or fixing else None,
        output=Output.TO_STDERR if as_patch else program_output(output_format),
        comparing=Comparing() if fixing else None,
        gathers_evidence=fixing is not None,
    )
    findings = mismatches(run)
    show_findings(findings, output_format=output_format, stream=err if as_patch else out)
    offer = " `placefix verify --fix` repairs what it can." if findings and not fixing else ""
    code = _sum_up(run, "{}." + offer)
    return _fix(program, run, fixing, started) if fixing and findings else code


def program_output(output_format: Format) -> Output:
    return Output.TO_STDERR if output_format in (Format.JSON, Format.SARIF) else Output.SHOWN


def _sum_up(run: Run, sentence: str) -> int:
    """Print the closing lines, with the count in place of `{}`. Return the exit code."""
    ending, number = run.ending, len(distinct(run.record.counts))
    found = count(number, "mismatch", "mismatches") if number else "No mismatches"
    steps = count(ending.steps, "training step")
    extent = {
        Outcome.FINISHED: f"in the whole run ({steps})" if ending.steps else "in the whole run",
        Outcome.STEPS: f"in the first {steps}",
        Outcome.INTERRUPTED: "before the run was interrupted",
    }.get(ending.outcome, "before the program stopped")
    failed = ending.outcome in (Outcome.FAILED, Outcome.UNSUPPORTED)
    if failed:
        where = f"{run.sources.name(ending.position)}: " if ending.position else ""
        lead = "the program failed: " if ending.outcome is Outcome.FAILED else ""
        err.print(error_line(f"{where}{lead}{ending.detail}"))
    err.print(sentence.format(f"{found} {extent}"))
    if not failed and not number and ending.device_operations == 0:
        err.print("Nothing ran on the simulated GPU, so the run shows nothing about placement.")
    return 2 if failed else int(number > 0)


def _fix(program: Program, first: Run, fixing: Fixing, started: float) -> int:
    inputs = read_inputs([program.script or Path()], unsafe_fixes=fixing.unsafe_fixes)
    try:
        with step_bar() as progress:
            repair = Search(program, inputs.settings, started, progress).repair(first)
    except FileProblem as problem:
        show_findings((), [problem])
        return 2
    err.print("")
    for finding, harm in repair.taken_back:
        where = Region.of(finding.at.span)
        err.print(printable(f"Took back the repair of {where}, since with it {harm}."))
    inputs = replace(inputs, files=list(repair.files), problems=[])
    code = review(repair.outcome, inputs, dry_run=fixing.dry_run, yes=fixing.yes)
    if left := repair.run.record.counts:
        names = dict.fromkeys(repair.run.sources.name(origin_of(one)) for one in left)
        err.print(f"No repair is certain for what comes from {', '.join(names)}.")
    if repair.outcome.changes:
        return max(code, _sum_up(repair.run, "{}, with these changes."))
    return max(code, 1 if first.is_complete or first.ending.outcome is Outcome.INTERRUPTED else 2)
