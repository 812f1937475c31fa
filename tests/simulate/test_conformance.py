"""The simulator gives CUDA's verdict on each row of the table, and so does CUDA."""

from functools import cache

import pytest
from support.conformance import ROWS, verdicts
from support.programs import in_fresh_process, require_cuda

rows = pytest.mark.parametrize("row", ROWS)


@cache
def verdicts_of(simulated):
    return in_fresh_process(verdicts, simulated)


@rows
def test_simulator(row):
    assert verdicts_of(simulated=True)[row] == ROWS[row]


@pytest.mark.gpu
@rows
def test_real_cuda(row):
    require_cuda()
    assert verdicts_of(simulated=False)[row] == ROWS[row]
