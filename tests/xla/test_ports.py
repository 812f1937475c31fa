"""The CUDA programs under fixtures/xla/port are ported, and the ports run on real torch_xla.

A port must print what its original prints on the simulated GPU, within the costs given here.
"""

from typing import NamedTuple

import pytest
from support.fixtures import cases, check, describe, with_crlf, with_tabs
from support.programs import Backend, assert_same_numbers, run_program
from support.xla import migrate, run_on_xla

from placefix.model.settings import Settings


class Expected(NamedTuple):
    steps: int  # iterations of all step loops; the costs are upper bounds
    compiles: int
    executions: int
    transfers: int
    reports: tuple[str, ...] = ()


EXPECTED = {
    "agent": Expected(36, 6, 72, 39, ("reads-left",)),
    "arrays_of_predictions": Expected(12, 3, 15, 3),
    "autocast_forms": Expected(8, 2, 9, 2),
    "checkpoint_on_the_cpu": Expected(16, 2, 18, 36),
    "checks_before_the_update": Expected(16, 2, 16, 16, ("reads-left", "reads-left")),
    "comprehensions": Expected(24, 6, 28, 4),
    "counts_and_losses_in_one_class": Expected(16, 2, 16, 6),
    "cpu_switch": Expected(24, 3, 26, 6),
    "critic_steps": Expected(16, 4, 20, 4),
    "dataset_with_code": Expected(5, 2, 6, 1),
    "dict_batches": Expected(80, 7, 90, 22),
    "dict_of_losses": Expected(80, 7, 88, 8),
    "early_return": Expected(20, 4, 24, 8),
    "figures_at_once": Expected(12, 5, 14, 13, ("reads-left", "reads-left")),
    "figures_in_a_dictionary": Expected(24, 5, 32, 8),
    "gradient_norm": Expected(16, 3, 20, 4),
    "growing_tensor": Expected(12, 4, 15, 2),
    "interrupted": Expected(16, 6, 20, 16, ("reads-left",)),
    "item_by_item": Expected(12, 4, 16, 12),
    "legacy_tensor_types": Expected(20, 3, 20, 8),
    "logger_with_state": Expected(16, 1, 16, 4),
    "masked_loss": Expected(6, 1, 6, 6, ("reads-left",)),
    "meters_in_a_package": Expected(48, 4, 48, 12),
    "metrics_by_name": Expected(6, 1, 6, 6, ("reads-left",)),
    "micro_batches": Expected(55, 7, 62, 17),
    "minibatches_by_slice": Expected(20, 2, 22, 2),
    "moving_average": Expected(20, 2, 24, 8),
    "packed_batches": Expected(22, 2, 22, 4, ("hazards",)),
    "packed_sequences": Expected(4, 1, 4, 4, ("hazards", "hazards", "reads-left")),
    "parameters_taken_early": Expected(8, 2, 8, 2),
    "phases": Expected(36, 10, 54, 18),
    "printed_dataclass": Expected(16, 2, 32, 32, ("reads-left", "reads-left", "hazards")),
    "quickstart": Expected(48, 3, 50, 9),
    "random_offsets": Expected(20, 1, 20, 1),
    "reads_in_mid_step": Expected(
        22, 6, 24, 24, ("unchecked-arguments", "reads-left", "reads-left")
    ),
    "recomputed_blocks": Expected(4, 3, 6, 1),
    "reload_after_a_late_move": Expected(36, 6, 43, 10),
    "resuming": Expected(4, 7, 10, 6),
    "rollout_buffers": Expected(30, 4, 33, 6),
    "rotary_attention": Expected(1, 1, 1, 1),
    "round_trip": Expected(18, 3, 21, 15),
    "sampling": Expected(12, 1, 12, 14, ("reads-left",)),
    "skipped_steps": Expected(22, 3, 23, 2),
    "steering_reads": Expected(21, 1, 21, 21, ("reads-left",)),
    "step_method": Expected(40, 4, 44, 9),
    "step_returns_two": Expected(36, 7, 41, 10),
    "ties_by_other_names": Expected(8, 1, 8, 1),
    "token_weights": Expected(24, 3, 28, 8),
    "tracker_and_bar": Expected(120, 8, 126, 14),
    "values_that_change_in_place": Expected(20, 4, 24, 8),
    "window_of_losses": Expected(40, 3, 42, 6),
}
CASES = {case.path.stem: case for case in cases("xla/port/*")}
ports = pytest.mark.parametrize("name", CASES)


@ports
def test_port_gives_the_expected_text_and_report(name):
    ported, outcome = migrate(CASES[name].program)
    CASES[name].assert_result(ported)
    left = tuple(finding.rule for finding in outcome.findings)
    assert left == EXPECTED[name].reports, describe(outcome.findings)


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
    assert "tensor(" not in run.output
    assert len(run.output.splitlines()) == len(original.output.splitlines())
    assert not any(b"xla" in saved for saved in run.files.values())

    expected = EXPECTED[name]
    assert run.compiles <= expected.compiles
    assert expected.steps <= run.executions <= expected.executions
    assert run.transfers <= expected.transfers


def test_cpu_switch_still_selects_the_cpu_on_xla():
    case = CASES["cpu_switch"]
    run = run_on_xla(case.expected, "--cpu")
    assert run.error is None
    assert run.executions == 0
    assert_same_numbers(run, run_program(case.program, Backend.CPU))


def test_a_packed_sequence_that_is_looked_into_is_left_and_reported():
    text = CASES["packed_sequences"].program["main.py"]
    looked_into = text.replace("return read.mean", "return again.data.sum() + read.mean")
    ported, outcome = migrate({"main.py": looked_into})
    assert "again = pack_padded_sequence(" in ported["main.py"]
    assert "raises on a packed sequence" in "".join(describe(outcome.findings))


@pytest.mark.parametrize(
    "hook",
    [
        "self.gru.register_forward_hook(lambda layer, given, result: None)",
        'nn.utils.weight_norm(self.gru, "weight_hh_l0")',
    ],
)
def test_a_recurrent_layer_that_may_have_a_hook_is_left_and_reported(hook):
    text = CASES["packed_sequences"].program["main.py"]
    hooked = text.replace("        self.plain =", f"        {hook}\n        self.plain =")
    ported, outcome = migrate({"main.py": hooked})
    assert "Padded.run(self.gru)" not in ported["main.py"]
    assert "raises on a packed sequence" in "".join(describe(outcome.findings))
