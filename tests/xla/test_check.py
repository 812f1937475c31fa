"""`check` and `fix` on code that already runs on XLA."""

import pytest
from support.fixtures import cases, check, describe, fix
from support.xla import run_on_xla

from placefix.model.settings import Settings

CASES = {case.rule: case for case in cases("xla/fix/*/*")}


@pytest.mark.parametrize("case", CASES.values(), ids=str)
def test_fix_gives_the_expected_text(case):
    fixed, outcome = fix(case.program, Settings())
    assert case.rule in outcome.fixed_by_rule
    case.assert_result(fixed)
    assert describe(check(fixed, Settings())) == []


@pytest.mark.parametrize("case", cases("xla/quiet/*"), ids=str)
def test_old_spellings_and_other_back_ends_are_left_alone(case):
    assert describe(check(case.program, Settings())) == []


def before_and_after(rule):
    before, after = run_on_xla(CASES[rule].program), run_on_xla(CASES[rule].expected)
    assert after.error is None
    return before, after


@pytest.mark.parametrize(
    ("rule", "cost"),
    [
        ("xla-grad-scaler", "transfers"),
        ("xla-missing-sync", None),
        ("xla-progress-bar", "transfers"),
        ("xla-step-read", "executions"),
        ("xla-sum-with-graph", None),
        ("xla-clip-before-reduce", None),
    ],
)
def test_fix_keeps_the_numbers_on_xla(rule, cost):
    before, after = before_and_after(rule)
    assert after.numbers == pytest.approx(before.numbers, abs=1e-3)
    assert after.executions >= 6, "one graph for each of the six batches"
    if cost:
        assert getattr(after, cost) < getattr(before, cost)


@pytest.mark.parametrize(
    "rule", ["xla-cuda-autocast", "xla-exhausted-loader", "xla-late-move", "xla-untied-weights"]
)
def test_silent_mistake_changes_the_result_on_xla(rule):
    before, after = before_and_after(rule)
    assert before.error is None
    assert after.numbers != before.numbers


def test_fix_ends_the_crash_on_xla():
    before, _ = before_and_after("xla-unsupported")
    assert "version_counter" in before.error
