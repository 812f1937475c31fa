"""Every program under tests/fixtures is analysed, rewritten and run.

    fix/<rule>/<case>.py       broken; <case>.fixed.py is the expected result
    fix/<rule>/<case>/         the same in several files: before/main.py ... and after/
    advice/<rule>/<case>.py    broken, reported and not edited (or <case>/main.py)
    quiet/<case>.py            correct, so not reported (or <case>/main.py)
    working/<case>.py          runs on the CPU or the GPU, and tempts an edit that would stop that

Programs print their numbers. A first line `# unsafe` turns on unsafe fixes, which may change them.
PLACEFIX_UPDATE_FIXTURES=1 writes the expected results.
"""

import re

import pytest
from support.fixtures import cases, check, describe, fix, with_crlf, with_tabs
from support.programs import Backend, assert_same_numbers, require_cuda, run_program

from placefix.model.finding import Safety
from placefix.model.settings import Settings

fix_cases = pytest.mark.parametrize("case", cases("fix/*/*"), ids=str)
advice_cases = pytest.mark.parametrize("case", cases("advice/*/*"), ids=str)
quiet_cases = pytest.mark.parametrize("case", cases("quiet/*"), ids=str)


def assert_runs(program, backend):
    run = run_program(program, backend)
    assert run.error is None, f"fails on {backend.value}:\n{run.error}"
    return run


def assert_breaks_a_device_rule(program):
    run = run_program(program, Backend.SIMULATED)
    assert run.error is not None, "runs on the simulated GPU"
    assert run.broke_device_rule, f"fails for another reason:\n{run.error}"


def assert_fails_on_cuda(program):
    error = run_program(program, Backend.CUDA).error
    assert error is not None, "runs on CUDA"
    assert re.search("device|cuda", error.splitlines()[-1], re.IGNORECASE), error


@fix_cases
def test_fix_gives_the_expected_text(case):
    fixed, outcome = fix(case.program, case.settings)
    assert case.rule in outcome.fixed_by_rule, describe([*outcome.fixed, *outcome.findings])
    for name, text in fixed.items():
        compile(text, name, "exec")
    case.assert_result(fixed)


@fix_cases
def test_fix_leaves_nothing_for_a_second_run(case):
    again, outcome = fix(case.expected, case.settings)
    assert again == case.expected
    assert describe(outcome.findings) == []


@fix_cases
@pytest.mark.parametrize("variant", [with_crlf, with_tabs])
def test_fix_follows_the_style(case, variant):
    fixed, _ = fix(variant(case.program), case.settings)
    expected = variant(case.expected)
    for name, text in variant(case.program).items():
        # A file without a single indented line gives no style to follow.
        if text != case.program[name]:
            assert fixed[name] == expected[name], name


@fix_cases
def test_fix_fails_before_and_runs_after_with_the_same_numbers(case):
    assert_breaks_a_device_rule(case.program)
    after = assert_runs(case.expected, Backend.SIMULATED)
    assert after.device_operations, "nothing runs on the GPU any more"
    before = run_program(case.program, Backend.CPU)
    if before.error is None:
        results = [after, assert_runs(case.expected, Backend.CPU)]
    else:  # it insists on "cuda"
        before, results = assert_runs(case.program, Backend.LENIENT), [after]
    if not case.is_unsafe:
        for result in results:
            assert_same_numbers(result, before)


@pytest.mark.parametrize("case", [one for one in cases("fix/*/*") if one.is_unsafe], ids=str)
def test_unsafe_fix_waits_for_the_option(case):
    _, outcome = fix(case.program, Settings())
    assert Safety.UNSAFE in {finding.safety for finding in outcome.findings}


@advice_cases
def test_advice_is_given_and_nothing_is_edited(case):
    fixed, outcome = fix(case.program, Settings(unsafe_fixes=True))
    assert case.rule in {finding.rule for finding in outcome.findings}, describe(outcome.findings)
    assert fixed == case.program


@advice_cases
def test_advice_is_about_a_real_failure(case):
    assert_breaks_a_device_rule(case.program)


@quiet_cases
def test_quiet_program_gives_no_finding(case):
    assert describe(check(case.program, Settings())) == []


@quiet_cases
def test_quiet_program_runs(case):
    assert assert_runs(case.program, Backend.SIMULATED).numbers, "the program prints no numbers"


@pytest.mark.parametrize("case", cases("working/*"), ids=str)
def test_what_ran_before_a_fix_runs_after_it(case):
    fixed, _ = fix(case.program, Settings())
    runs = {
        backend: run_program(case.program, backend) for backend in (Backend.CPU, Backend.SIMULATED)
    }
    working = {backend: run for backend, run in runs.items() if run.error is None}
    assert working, "it does not run as it is"
    for backend, before in working.items():
        assert assert_runs(fixed, backend).output == before.output
    if Backend.SIMULATED not in working:  # a repair must not trade the crash for other numbers
        after = run_program(fixed, Backend.SIMULATED)
        numbers = (re.findall(r"-?\d+\.\d+", one.output) for one in (after, before))
        fewer, more = sorted(map(set, numbers), key=len)
        assert after.error or fewer <= more  # some print a line on one backend only


@pytest.mark.gpu
@fix_cases
def test_fix_on_cuda(case):
    # A real GPU has a random stream of its own, so its numbers are not those of the CPU.
    require_cuda()
    assert_fails_on_cuda(case.program)
    assert_runs(case.expected, Backend.CUDA)


@pytest.mark.gpu
@advice_cases
def test_advice_on_cuda(case):
    require_cuda()
    assert_fails_on_cuda(case.program)


@pytest.mark.gpu
@quiet_cases
def test_quiet_on_cuda(case):
    require_cuda()
    assert_runs(case.program, Backend.CUDA)
