"""The work of `placefix verify`: start the run, report on it, and offer repairs."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from pathlib import Path

from placefix.cli.findings import show_findings
from placefix.cli.inputs import read_inputs
from placefix.cli.options import Format
from placefix.cli.review import review
from placefix.cli.terminal import err, out
from placefix.report.text import error_line
from placefix.report.words import count
from placefix.simulate.log import Record
from placefix.simulate.protocol import Ending, Outcome
from placefix.source.discover import real_path
from placefix.source.problem import FileProblem
from placefix.verify.faults import mismatches
from placefix.verify.findings import origin_of
from placefix.verify.process import Output, run_program
from placefix.verify.program import ON_DISK, Program
from placefix.verify.repair import positions_in, repair
from placefix.verify.sources import Sources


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
        gathers_evidence=fixing is not None,
    )
    findings = mismatches(run)
    show_findings(findings, output_format=output_format, stream=err if as_patch else out)
    failed = _sum_up(run.ending, len(findings), run.sources, can_offer_fix=fixing is None)
    code = (
        _fix(run.record, program, run.sources, fixing, started)
        if fixing and findings
        else bool(findings)
    )
    return 2 if failed else int(code)


def program_output(output_format: Format) -> Output:
    return Output.TO_STDERR if output_format in (Format.JSON, Format.SARIF) else Output.SHOWN


def _sum_up(ending: Ending, mismatches: int, sources: Sources, *, can_offer_fix: bool) -> bool:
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
        where = f"{sources.name(ending.position)}: " if ending.position else ""
        lead = "the program failed: " if ending.outcome is Outcome.FAILED else ""
        err.print(error_line(f"{where}{lead}{ending.detail}"))
    offer = " `placefix verify --fix` repairs what it can." if mismatches and can_offer_fix else ""
    err.print(f"{found} {extent}.{offer}")
    if not failed and not mismatches and ending.device_operations == 0:
        err.print("Nothing ran on the simulated GPU, so the run shows nothing about placement.")
    return failed


def _fix(record: Record, program: Program, sources: Sources, fixing: Fixing, started: float) -> int:
    positions = [Path(position.path) for position in positions_in(record.counts)]
    script = [] if program.is_module else [Path(program.target)]
    paths = sorted({real_path(path) for path in (*script, *positions) if path.is_file()})
    if edited := [path for path in paths if path.stat().st_mtime > started]:
        cause = "changed during the run, so nothing is repaired; run again"
        show_findings((), [FileProblem(path, cause) for path in edited])
        return 2
    if not paths:
        return 1
    inputs = read_inputs(paths, unsafe_fixes=fixing.unsafe_fixes)
    outcome, left = repair(record, inputs.files, sources, inputs.settings)
    # The run's own report stands for what has no fix.
    withheld = tuple(finding for finding in outcome.findings if finding.fix or finding.note)
    err.print("")
    code = review(
        replace(outcome, findings=withheld), inputs, dry_run=fixing.dry_run, yes=fixing.yes
    )
    if left:
        names = dict.fromkeys(sources.name(origin_of(one)) for one in left)
        err.print(f"No repair is certain for what comes from {', '.join(names)}.")
    return max(code, int(bool(left)))
