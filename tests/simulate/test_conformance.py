"""The simulator gives CUDA's verdict on each row of the table, and so does CUDA."""

from functools import cache

import pytest
from support.conformance import ROWS, fake_tensor_verdicts, verdicts
from support.programs import in_fresh_process, require_cuda

rows = pytest.mark.parametrize("row", ROWS)


@cache
def verdicts_of(simulated):
    return in_fresh_process(verdicts, simulated)


@rows
def test_simulator(row):
    assert verdicts_of(simulated=True)[row] == ROWS[row]


def test_fake_tensor_agrees_except_where_it_departs_from_the_kernels():
    opinions = in_fresh_process(fake_tensor_verdicts)
    assert len(opinions) > 50
    differing = {row for row, opinion in opinions.items() if opinion != ROWS[row]}
    assert differing <= {
        "torch.stack([d0, h0])",
        "h.fill_(d0)",
        "h[di]",
        "h[:, di]",
        "h[di] = 1",
        "torch._foreach_add_([d], [h])",
    }


@pytest.mark.gpu
@rows
def test_real_cuda(row):
    require_cuda()
    assert verdicts_of(simulated=False)[row] == ROWS[row]
