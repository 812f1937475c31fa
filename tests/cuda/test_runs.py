"""The CPU programs under fixtures/cuda are ported to each target, and run there."""

from functools import cache

import pytest
from support.fixtures import cases, describe
from support.programs import Backend, assert_same_numbers, require_cuda, run_program
from support.xla import migrate, run_on_xla

STEPS = 12  # in each program
programs = pytest.mark.parametrize("case", cases("cuda/*"), ids=lambda case: case.path.stem)


@cache
def port(case, target="cuda"):
    ported, outcome = migrate(case.program, target)
    assert migrate(ported, target)[0] == ported
    assert target == "xla" or describe(outcome.findings) == []
    return ported


@programs
@pytest.mark.parametrize(
    ("target", "backend"),
    [
        ("cuda", Backend.CPU),
        ("cuda", Backend.SIMULATED),
        ("accelerator", Backend.OTHER_ACCELERATOR),
    ],
)
def test_port_computes_what_the_original_does(case, target, backend):
    run = run_program(port(case, target), backend)
    assert run.error is None, run.error
    assert_same_numbers(run, run_program(case.program, Backend.CPU))
    assert (run.device_operations > STEPS) == (backend is not Backend.CPU)


@programs
def test_port_trains_on_xla_with_one_graph_for_each_step(case):
    run = run_on_xla(port(case, "xla"))
    assert run.error is None, run.error
    assert_same_numbers(run, run_program(case.program, Backend.CPU), 1e-4)
    assert STEPS <= run.executions < 2 * STEPS
    assert run.compiles < STEPS


@programs
def test_port_runs_on_real_cuda(case):
    require_cuda()
    run = run_program(port(case), Backend.CUDA)
    assert_same_numbers(run, run_program(case.program, Backend.CPU), 1e-3)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        (
            "loader_and_checkpoint",
            [
                "self.points = torch.randn(24, 3)",
                "point = self.points[index] + torch.zeros(3)",
                "points, labels = points.to(device), labels.to(device)",
                'state = torch.load("state.pt", map_location="cpu")',
            ],
        ),
        (
            "raw_tensors",
            [
                "inputs = torch.randn(48, 3, generator=seeded)",
                "targets = inputs.sum(1, keepdim=True)",
                "bias = torch.zeros(1, requires_grad=True, device=device)",
            ],
        ),
    ],
)
def test_batches_are_moved_and_data_sets_stay(name, lines):
    [case] = cases(f"cuda/{name}*")
    assert set(lines) <= set(map(str.strip, port(case)["main.py"].splitlines()))
