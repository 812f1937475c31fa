"""`verify --fix` repairs what `fix` cannot, and leaves what the run does not make certain.

tests/fixtures/observed is laid out like one rule's folder of tests/fixtures/fix. The programs in
tests/fixtures/observed_advice must not be edited.
"""

import pytest
from support.fixtures import cases, fix, on_disk
from support.programs import Backend, assert_same_numbers, run_program
from support.recording import record

from placefix.model.settings import Settings
from placefix.source.discover import discover
from placefix.verify.repair import repair
from placefix.verify.sources import Sources

observed_cases = pytest.mark.parametrize("case", cases("observed/*"), ids=str)


def verify_and_fix(program):
    with on_disk(program) as folder:
        run = record(folder, gathers_evidence=True)
        assert run.counts
        files = discover([folder / name for name in program if "site-packages" not in name]).files
        outcome, left = repair(run, files, Sources(), Settings())
    changed = {one.path.relative_to(folder).as_posix(): one.after.text for one in outcome.changes}
    return {**program, **changed}, left


@observed_cases
def test_fix_alone_does_not_repair_it(case):
    fixed, _ = fix(case.program, Settings(unsafe_fixes=True))
    assert run_program(fixed, Backend.SIMULATED).broke_device_rule


@observed_cases
def test_the_run_makes_the_repair_possible(case):
    fixed, left = verify_and_fix(case.program)
    case.assert_result(fixed)
    assert not left
    before = run_program(case.program, Backend.CPU)
    for backend in (Backend.SIMULATED, Backend.CPU):
        after = run_program(fixed, backend)
        assert after.error is None, after.error
        assert_same_numbers(after, before)


@pytest.mark.parametrize("case", cases("observed_advice/*"), ids=str)
def test_an_uncertain_repair_is_not_made(case):
    fixed, left = verify_and_fix(case.program)
    assert fixed == case.program
    assert left


@pytest.mark.parametrize("case", cases("fix/*/*"), ids=str)
def test_what_fix_repairs_is_repaired_once(case):
    if not case.is_unsafe:
        fixed, _ = verify_and_fix(case.program)
        assert run_program(fixed, Backend.SIMULATED).error is None
