"""Faults in library code whose callers are out of sight."""

import pytest

import placefix

START = "import torch\nfrom torch import Tensor\n"
KERNEL = """
import triton
@triton.autotune(configs=[], key=[])
@triton.jit
def double(source, target, COUNT):
    pass
"""


def fixed(code):
    return placefix.fix_source(START + code).source.removeprefix(START)


@pytest.mark.parametrize("parameter", ["x: Tensor", "x"])
def test_the_output_of_a_triton_kernel_is_built_beside_its_input(parameter):
    code = f"""{KERNEL}
def total({parameter}):
    out = torch.empty(x.shape[0])
    double[(1,)](x, out, COUNT=4)
    return out.sum().item()
"""
    assert "torch.empty(x.shape[0], device=x.device)" in fixed(code)


@pytest.mark.parametrize("out", ["torch.empty(4, pin_memory=True)", "torch.empty(4).pin_memory()"])
def test_a_triton_kernel_can_reach_pinned_memory(out):
    code = f"{KERNEL}def run(x: Tensor):\n    out = {out}\n    double[(1,)](x, out, COUNT=4)\n"
    assert fixed(code) == code


@pytest.mark.parametrize(
    "program",
    [
        "rows = numpy.zeros(4)\nout = torch.from_numpy(rows)\n{launch}\nprint(rows)",
        "out = torch.zeros(4)\n{launch}\nprint(out.numpy())",
        "out = torch.ones(4).cuda().cpu()\n{launch}\nprint(out)",
    ],
)
def test_a_triton_kernel_is_never_given_a_copy_to_write_to(program):
    launch = "double[(1,)](torch.ones(4).cuda(), out, COUNT=4)"
    result = fixed(f"import numpy{KERNEL}{program.format(launch=launch)}\n")
    assert launch in result
    assert "from_numpy(rows)." not in result


def test_a_kernel_of_numba_takes_host_memory():
    code = KERNEL.replace("import triton", "from numba import cuda").replace("triton.", "cuda.")
    code += "def run(x: Tensor):\n    double[1, 1](x, torch.empty(4), 4)\n"
    assert fixed(code) == code


@pytest.mark.parametrize(
    ("call", "is_fixed"),
    [
        ("torch.sparse_coo_tensor(index, ones, (3, 3))", True),
        ("torch.sparse_csr_tensor(index[0], index[1], values=ones)", True),
        ("torch.sparse_coo_tensor(index, ones, (3, 3), device=index.device)", False),
    ],
)
def test_the_parts_of_a_sparse_tensor_share_a_device(call, is_fixed):
    code = f"def graph(index: Tensor):\n    ones = torch.ones(index.size(1))\n    return {call}\n"
    assert ("index.size(1), device=index.device" in fixed(code)) is is_fixed


@pytest.mark.parametrize(("check", "is_fixed"), [("len(scale) == 4", True), ("scale > 0", False)])
def test_what_has_a_length_is_no_scalar(check, is_fixed):
    code = f"""
def shrink(x: Tensor, scale):
    scale = torch.tensor(scale)
    assert {check}
    return x / scale
"""
    assert ("device=x.device" in fixed(code)) is is_fixed


def test_a_default_that_a_lambda_builds():
    code = """
def default(value, fallback):
    if value is not None:
        return value
    return fallback() if callable(fallback) else fallback
def masked(x: Tensor, mask=None):
    return x * default(mask, lambda: torch.ones(x.shape[0], 1))
"""
    assert "lambda: torch.ones(x.shape[0], 1, device=x.device)" in fixed(code)


@pytest.mark.parametrize("package", ["mmengine.model", "mmcv.runner"])
def test_a_module_of_openmmlab_calls_its_forward(package):
    code = f"""
from {package} import BaseModule
class Attention(BaseModule):
    def forward(self, x, mask):
        return x.softmax(-1) + mask
class Block(BaseModule):
    def __init__(self):
        super().__init__()
        self.attention = Attention()
    def forward(self, x):
        return self.attention(x.permute(1, 0), torch.zeros(3, 3))
"""
    assert "torch.zeros(3, 3, device=x.device)" in fixed(code)


@pytest.mark.parametrize(
    "dtype", ["promote_types(a.dtype, b.dtype)", "result_type(a, b)", "get_default_dtype()"]
)
def test_a_cast_to_a_computed_dtype_is_no_move(dtype):
    code = f"""
def count(a: Tensor, b: Tensor):
    wide = torch.{dtype}
    a = a.to(wide)
    return (a + torch.ones(3)).sum().item()
"""
    assert "torch.ones(3, device=a.device)" in fixed(code)


@pytest.mark.parametrize("test", ["gpu >= 0", "gpu != -1", "gpu"])
@pytest.mark.parametrize("given", ["gpu", "device=gpu"])
def test_an_index_that_may_mean_no_gpu_names_a_device_only_under_its_test(test, given):
    code = f"""
def scaled(x: Tensor, gpu):
    if {test}:
        x = x.to({given})
        x = x + torch.ones(3)
    return x * torch.arange(3)
"""
    assert "torch.ones(3, device=" in fixed(code)
    assert "torch.arange(3, device=x.device)" in fixed(code)


def test_a_use_in_one_branch_does_not_bear_an_annotation_out_after_a_join():
    code = """
def waves(t: Tensor, is_loud, shift):
    if is_loud:
        print(t.shape)
    if shift is not None:
        t = t + shift.mean()
    return t * torch.arange(3)
def first():
    return waves(0.5, False, None)
"""
    assert fixed(code) == code


def test_an_option_that_is_tested_as_an_index_is_no_dtype():
    code = """
import argparse
args = argparse.ArgumentParser().parse_args()
net = torch.nn.Linear(2, 2)
if args.gpu >= 0:
    net.to(args.gpu)
print(net(torch.ones(2)))
"""
    assert "torch.ones(2, device=net.weight.device)" in fixed(code)


def test_functions_that_only_call_each_other_have_no_known_callers():
    code = """
def halve(x: Tensor, depth):
    x = x.relu() * torch.ones(x.size(0))
    return halve(x, depth - 1) if depth else x
"""
    assert "torch.ones(x.size(0), device=x.device)" in fixed(code)


def test_a_local_of_init_is_built_beside_its_argument():
    code = """
class Scaler(torch.nn.Module):
    def __init__(self, counts: Tensor):
        super().__init__()
        bins = torch.arange(counts.numel())
        self.mean = float((bins * counts).sum())
"""
    assert "torch.arange(counts.numel(), device=counts.device)" in fixed(code)


def test_a_backward_that_may_be_given_none_does_not_read_its_device():
    code = """
class Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        return x.relu(), x.sign()
    @staticmethod
    def backward(ctx, first, second):
        scale = torch.ones(3)
        return None if first is None else first * scale
"""
    assert "torch.ones(3)" in fixed(code)


def test_a_tensor_that_follows_its_input_is_not_moved_after_it():
    code = """
device = torch.device("cuda")
data = torch.ones(3)
out = torch.zeros(3, device=data.device)
print(out + torch.ones(3, device=device), data.numpy())
"""
    assert "device=data.device)\nprint(out.to(device) + " in fixed(code)
