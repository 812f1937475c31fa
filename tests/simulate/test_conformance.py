"""The simulator, the records and PyTorch's CUDA build give the same verdicts."""

import shutil
from functools import cache

import pytest
from support import conformance, idle_cuda, placements
from support.conformance import ROWS
from support.fork_server import ForkServer
from support.interpreters import xla_python
from support.programs import in_fresh_process, require_cuda

from placefix.simulate import optable
from placefix.torchapi.operations import OPERATIONS


def differences(found, expected):
    return {row: (found[row], expected[row]) for row in expected if found[row] != expected[row]}


@pytest.fixture(scope="module")
def cuda_build(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    variables = idle_cuda.build(xla_python(), tmp_path_factory.mktemp("idle_cuda"))
    return ForkServer(xla_python(), idle_cuda.PRELUDE, **variables)


@cache
def simulated_samples():
    return in_fresh_process(placements.verdicts, True)


def test_the_table_on_the_simulator():
    assert differences(in_fresh_process(conformance.verdicts, True), ROWS) == {}


def test_the_table_on_the_cuda_build(cuda_build):
    assert differences(cuda_build.call(conformance.verdicts, False), ROWS) == {}


@pytest.mark.gpu
def test_the_table_and_the_samples_on_a_gpu():
    require_cuda()
    assert differences(in_fresh_process(conformance.verdicts, False), ROWS) == {}
    assert_predicts(simulated_samples(), in_fresh_process(placements.verdicts, False))


def test_fake_tensor_agrees_except_where_it_departs_from_the_kernels():
    opinions = in_fresh_process(conformance.fake_tensor_verdicts)
    assert len(opinions) > 50
    assert differences(ROWS, opinions).keys() <= {
        "torch.stack([d0, h0])",
        "h.fill_(d0)",
        "h[di]",
        "h[:, di]",
        "h[di] += 1",
        "torch._foreach_add_([d], [h])",
        "h.index_fill(0, hi, d0)",
        "d.masked_fill(hm[0, 0], 0)",
        "d.clamp(max=h0)",
        "d.clamp_(h0, h0)",
        "d.lerp(h0, 0.5)",
        "d.addcmul(h0, d)",
        "F.mse_loss(d0, h0)",
    }


def assert_predicts(predicted, actual):
    """A prediction may overlook an error that only a 0-dim host tensor causes, and nothing else."""
    verdicts = {row: verdict for row, verdict in actual.items() if verdict in placements.VERDICTS}
    assert len(verdicts) > 0.95 * len(actual)
    assert {
        row: pair
        for row, pair in differences(predicted, verdicts).items()
        if not (pair[1] == "error" and "h0" in row)
    } == {}


def test_the_simulator_predicts_the_cuda_build(cuda_build):
    assert_predicts(simulated_samples(), cuda_build.call(placements.verdicts, False))


def test_the_records_predict_the_simulator():
    # Its indices may be anywhere but its values may not, which a record cannot say.
    simulated = {row: side for row, side in simulated_samples().items() if "index_put" not in row}
    assert_predicts(placements.by_record(), simulated)


def test_the_records_and_the_simulator_refuse_host_scalars_in_the_same_operations():
    refusing = {name for name, record in OPERATIONS.items() if not record.host_scalars_pass}
    assert refusing == optable.NO_HOST_SCALARS
