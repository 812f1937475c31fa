"""Restyling a program changes no finding of `check` or of a port."""

from collections import Counter
from functools import partial
from random import Random

import pytest
from support.fixtures import ROOT, Case, cases, on_disk
from support.restyling import STYLES, restyled

from placefix.engine import run
from placefix.migrate.targets import all_targets
from placefix.source.discover import discover

PORTS = {
    "xla": """xla/port/arrays_of_predictions.py xla/port/cpu_switch.py xla/port/dict_batches.py
        xla/port/growing_tensor.py xla/port/legacy_tensor_types.py xla/port/meters_in_a_package
        xla/port/skipped_steps.py xla/port/step_returns_two.py xla/port/tracker_and_bar.py
        multi_device/group/torchrun.py multi_device/launch/spawned.py""",
    "accelerator": """accelerator/port/device_as_text.py accelerator/port/gives_up.py
        accelerator/port/mixed_precision.py accelerator/port/numbered_gpu.py
        accelerator/port/tensor_types.py""",
}
ONE_FOR_EACH_RULE = {case.rule: case for case in cases("fix/*/*") + cases("xla/fix/*/*")}


def findings(job, program):
    with on_disk(program) as folder:
        outcome = job(discover([folder]).files)
    assert not outcome.problems
    return Counter(
        (state, finding.at.span.file.path.name, finding.rule, finding.safety.value)
        for state, found in (("fixed", outcome.fixed), ("left", outcome.findings))
        for finding in found
    )


def assert_style_does_not_matter(job, case):
    def in_style(*styles):
        return findings(job, restyled(case.program, styles, Random(str(case))))

    expected = in_style()
    assert expected, "the program shows nothing"
    # All styles at once, for speed. Only a failure tries each alone, to name it.
    assert in_style(*STYLES) == expected, [s.__name__ for s in STYLES if in_style(s) != expected]


@pytest.mark.parametrize("case", ONE_FOR_EACH_RULE.values(), ids=str)
def test_check(case):
    assert_style_does_not_matter(run.check, case)


@pytest.mark.parametrize(
    ("target", "path"), [(target, path) for target in PORTS for path in PORTS[target].split()]
)
def test_port(target, path):
    job = partial(run.migrate, target=all_targets()[target])
    assert_style_does_not_matter(job, Case(ROOT / path))


@pytest.mark.parametrize("style", STYLES)
def test_each_style_changes_a_program(style):
    program = Case(ROOT / "xla/port/dict_batches.py").program
    assert restyled(program, [style], Random(0)) != restyled(program)
