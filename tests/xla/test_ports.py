"""The CUDA programs under fixtures/xla/port are ported, and the ports run on real torch_xla.

A port must print what its original prints on the simulated GPU, within the costs given here.
"""

import pytest
from support.fixtures import cases, check, describe, with_crlf, with_tabs
from support.programs import Backend, assert_same_numbers, run_program
from support.xla import migrate, run_on_xla

from placefix.model.settings import Settings

# Iterations of step loops, then at most so many compiles and transfers, then the rules that report.
EXPECTED = {
    "cpu_switch": (24, 3, 6, []),
    "legacy_tensor_types": (20, 3, 8, []),
    "meters_in_a_package": (48, 4, 12, []),
    "minibatches_by_slice": (20, 2, 2, []),
    "packed_batches": (22, 2, 4, ["hazards"]),
    "phases": (36, 10, 18, []),
    "quickstart": (48, 3, 9, []),
    "skipped_steps": (22, 3, 2, []),
    "steering_reads": (21, 1, 21, ["reads-left"]),
    "step_method": (40, 4, 9, []),
    "step_returns_two": (36, 7, 10, []),
    "values_that_change_in_place": (20, 4, 8, []),
    "window_of_losses": (40, 3, 6, []),
}
CASES = {case.path.stem: case for case in cases("xla/port/*")}
ports = pytest.mark.parametrize("name", CASES)


@ports
def test_port_gives_the_expected_text_and_report(name):
    ported, outcome = migrate(CASES[name].program)
    CASES[name].assert_result(ported)
    left = [finding.rule for finding in outcome.findings]
    assert left == EXPECTED[name][3], describe(outcome.findings)


@ports
def test_port_leaves_nothing_for_a_second_run_or_for_check(name):
    ported = CASES[name].expected
    assert migrate(ported)[0] == ported
    assert describe(check(ported, Settings())) == []


@pytest.mark.parametrize("name", ["step_returns_two", "window_of_losses"])
@pytest.mark.parametrize("variant", [with_crlf, with_tabs])
def test_port_keeps_line_ends_and_tabs(name, variant):
    assert migrate(variant(CASES[name].program))[0] == variant(CASES[name].expected)


@ports
def test_port_computes_the_same_on_xla(name):
    ported = CASES[name].expected
    run, original = run_on_xla(ported), run_program(CASES[name].program, Backend.SIMULATED)
    assert (run.error, original.error) == (None, None)
    assert_same_numbers(run, original, 2e-2 if "autocast" in ported["main.py"] else 1e-4)
    assert len(run.output.splitlines()) == len(original.output.splitlines())
    assert not any(b"xla" in saved for saved in run.files.values())

    steps, compiles, transfers, _ = EXPECTED[name]
    assert run.compiles <= compiles
    assert steps <= run.executions <= 1.5 * steps
    assert run.transfers <= transfers


def test_cpu_switch_still_selects_the_cpu_on_xla():
    case = CASES["cpu_switch"]
    run = run_on_xla(case.expected, "--cpu")
    assert run.error is None
    assert run.executions == 0
    assert_same_numbers(run, run_program(case.program, Backend.CPU))
