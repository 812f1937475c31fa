"""`verify --fix` repairs what `fix` cannot, and leaves what the run does not make certain.

tests/fixtures/observed is laid out like one rule's folder of tests/fixtures/fix. The programs in
tests/fixtures/observed_advice must not be edited.
"""

from dataclasses import replace

import pytest
from support.cli import create, placefix
from support.fixtures import cases, fix, read_program
from support.programs import Backend, assert_same_numbers, run_program, write_files

from placefix.model.settings import Settings
from placefix.verify.repair import uses

pytestmark = pytest.mark.usefixtures("forked_runs")


def verify_and_fix(program, project):
    write_files(project, program)
    done = placefix("verify", "--fix", "--yes", "main.py")
    return read_program(project), done


@pytest.mark.parametrize("case", cases("observed/*"), ids=str)
def test_the_run_makes_the_repair_possible(case, project):
    alone, _ = fix(case.program, Settings(unsafe_fixes=True))
    fixed, done = verify_and_fix(case.program, project)
    case.assert_result(fixed)
    assert fixed != alone
    assert done.exit_code == 0, done.output
    after = run_program(fixed, Backend.CPU)
    assert after.error is None, after.error
    assert_same_numbers(after, run_program(case.program, Backend.CPU))


@pytest.mark.parametrize("case", cases("observed_advice/*"), ids=str)
def test_an_uncertain_repair_is_not_made(case, project):
    fixed, done = verify_and_fix(case.program, project)
    assert (fixed, done.exit_code) == (case.program, 1)
    assert "No repair is certain" in done.stderr


HIDDEN = """\
import torch
x, a, b = eval("torch.ones(2).cuda(), torch.ones(2), torch.ones(2)")
print((x + a).sum().item())
print((x * b).sum().item())
"""


@pytest.mark.parametrize(
    ("suffix", "harm"),
    [
        (".absent", "the program fails: AttributeError"),
        (".neg().cuda()", "the repair prints `0.0`"),
    ],
)
def test_an_edit_that_does_harm_is_taken_back_and_the_others_stay(suffix, harm, monkeypatch):
    def spoilt(*arguments, repairs=uses.repairs):
        for changes in repairs(*arguments):
            yield [
                replace(one, suffix=suffix) if one.file.code(one.node) == "a" else one
                for one in changes
            ]

    monkeypatch.setattr(uses, "repairs", spoilt)
    monkeypatch.setattr("placefix.verify.repair.proposals.sighting", lambda *arguments: None)
    script = create("main.py", HIDDEN)
    done = placefix("verify", "--fix", "--yes", "main.py")
    assert f"since with it {harm}" in done.stderr
    assert script.read_text() == HIDDEN.replace("* b", "* b.to(x.device)")
    assert done.exit_code == 1


def test_a_program_that_still_crashes_does_not_exit_0():
    script = create("main.py", HIDDEN + "open('log', 'w').close()\nraise ValueError('late')\n")
    done = placefix("verify", "--fix", "--yes", "main.py")
    assert "No mismatches before the program stopped, with these changes." in done.stderr
    assert (done.exit_code, list(script.parent.iterdir())) == (2, [script])
