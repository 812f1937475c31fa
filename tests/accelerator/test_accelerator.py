"""The CUDA programs under fixtures/accelerator/port are ported, and run with and without a GPU."""

import pytest
from support.fixtures import cases, describe, with_crlf, with_tabs
from support.programs import Backend, assert_same_numbers, require_cuda, run_program
from support.xla import migrate

LEFT = {
    "streams": ["only CUDA gives these figures"],
    "tensor_types": ["MPS has no float64"],
    "utilities": ["counts only CUDA's memory"],
}
EVERYWHERE = Backend.SIMULATED, Backend.OTHER_ACCELERATOR, Backend.CPU
ports = pytest.mark.parametrize("case", cases("accelerator/port/*"), ids=str)


def port(program):
    return migrate(program, "accelerator")


def ported_text(*lines):
    return port({"main.py": "\n".join(["import torch", *lines, ""])})[0]["main.py"]


@ports
def test_port_gives_the_expected_text_and_report(case):
    ported, outcome = port(case.program)
    case.assert_result(ported)
    reasons, left = LEFT.get(case.path.stem, []), describe(outcome.findings)
    assert len(left) == len(reasons), left
    assert all(reason in line for reason, line in zip(reasons, left, strict=True)), left
    assert port(ported)[0] == ported


@pytest.mark.parametrize("case", cases("accelerator/port/utilities*"), ids=str)
@pytest.mark.parametrize("variant", [with_crlf, with_tabs])
def test_port_keeps_line_ends_and_tabs(case, variant):
    assert port(variant(case.program))[0] == variant(case.expected)


@ports
def test_port_computes_everywhere_what_the_original_does_on_cuda(case):
    original = run_program(case.program, Backend.SIMULATED)
    assert original.error is None
    assert run_program(case.program, Backend.OTHER_ACCELERATOR).device_operations == 0
    tolerance = 2e-2 if "autocast" in case.program["main.py"] else 1e-5
    for backend in EVERYWHERE:
        run = run_program(case.expected, backend)
        assert run.error is None, f"fails on {backend.value}:\n{run.error}"
        assert_same_numbers(run, original, tolerance)
        assert (run.device_operations > 0) == (backend is not Backend.CPU)


@pytest.mark.gpu
@ports
def test_port_changes_nothing_on_real_cuda(case):
    require_cuda()
    runs = (run_program(program, Backend.CUDA) for program in (case.expected, case.program))
    assert_same_numbers(*runs)


@pytest.mark.parametrize("case", cases("accelerator/quiet/*"), ids=str)
def test_code_that_knows_its_back_ends_is_left_alone(case):
    ported, outcome = port(case.program)
    assert ported == case.program
    assert describe(outcome.findings) == []


@pytest.mark.parametrize("template", ["cuda:{}", "cuda:{:d}", "cuda:{0:d}"])
def test_a_formatted_index_is_kept(template):
    text = ported_text(f"where = torch.device('{template}'.format(1))")
    assert "where = accelerator_or_cpu(1)" in text


def test_a_model_spread_over_two_gpus_stays_spread():
    text = ported_text(
        'second = torch.device("cuda:1")',
        "head = torch.nn.Linear(2, 2).to(second)",
        "body = torch.nn.Linear(2, 2).cuda()",
    )
    assert "second = accelerator_or_cpu(1)" in text
    assert "body = torch.nn.Linear(2, 2).to(accelerator_or_cpu())" in text


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("import triton", "`triton` works only with CUDA"),
        ("graph = torch.cuda.CUDAGraph()", "`torch.cuda.CUDAGraph` works only with CUDA"),
        ('torch.distributed.new_group(backend="nccl")', "`nccl` is for CUDA"),
        (
            "try: import apex\nexcept ImportError: pass\napex.amp.init()",
            "`apex` works only with CUDA",
        ),
        ("f(torch.distributed.ReduceOp.AVG)", "not every back end and release has `ReduceOp.AVG`"),
        ("torch.cuda.manual_seed(1)", "this seeds only CUDA"),
    ],
)
def test_what_cannot_be_ported_is_reported(line, reason):
    _, outcome = port({"main.py": f"import torch\n{line}\n"})
    assert [finding.message for finding in outcome.findings] == [reason]


def test_a_switch_that_is_off_still_keeps_tensor_types_on_the_host():
    text = ported_text(
        "wants_gpu = bool(__import__('sys').argv[1:])",
        "Floats = torch.cuda.FloatTensor if wants_gpu else torch.FloatTensor",
        "print(Floats([1.0]).device, torch.ones(1).type(Floats).device)",
    )
    assert run_program({"main.py": text}, Backend.OTHER_ACCELERATOR).output == "cpu cpu\n"


def test_a_file_loads_whichever_device_it_was_saved_on():
    text = ported_text(
        "scale = torch.ones(1).cuda()",
        "for n, tag in enumerate(['cpu', 'cuda:1', 'mps']):",
        "    torch.serialization.register_package(-n, lambda _: tag, lambda *_: None)",
        "    torch.save({'mean': torch.ones(2)}, 'saved.pt')",
        "    print(torch.load('saved.pt')['mean'].device.type)",
    )
    for backend, kind in zip(EVERYWHERE, ("cuda", "xpu", "cpu"), strict=True):
        run = run_program({"main.py": text}, backend)
        assert (run.error, run.output.split()) == (None, ["cpu", kind, kind])


def test_a_distributed_script_runs_on_the_cpu(tmp_path):
    text = ported_text(
        "import torch.distributed as dist",
        f"dist.init_process_group('nccl', 'file://{tmp_path}/store', rank=0, world_size=1)",
        "place = dist.get_rank() % torch.cuda.device_count()",
        "line = torch.nn.Linear(2, 1).to(place)",
        "line = torch.nn.parallel.DistributedDataParallel(line, device_ids=[place])",
        "print(line(torch.ones(2, device=place)).device, dist.get_backend())",
    )
    assert "place = accelerator_or_cpu(dist" in text
    assert "Linear(2, 1).to(place)" in text
    assert run_program({"main.py": text}, Backend.CPU).output.endswith("cpu gloo\n")


@pytest.mark.parametrize("target", ["accelerator", "xla"])
def test_new_code_follows_a_guarded_import(target):
    guard = "try:\n    import torch\nexcept ImportError:\n    raise SystemExit('no torch')\n"
    ported = migrate({"main.py": guard + "print(torch.ones(1).cuda())\n"}, target)[0]["main.py"]
    assert ported.startswith(guard)
    assert "to(device)" in ported


def test_an_object_that_may_lack_to_is_not_given_it():
    own = "class Batch:\n    def cuda(self):\n        self.rows = self.rows.cuda()"
    text = ported_text(own, "def step(batch):\n    return batch.cuda()")
    assert "self.rows.to(" in text
    assert "batch.cuda()" in text


def test_a_deprecated_module_of_a_library_is_no_script():
    library = {
        "lib/__init__.py": "",
        "lib/old.py": 'import warnings\n\nfrom .tools import *\n\nwarnings.warn("moved")\n',
        "lib/tools.py": "from torch import nn\n\nHEAD = nn.Linear(2, 1)\nHEAD.zero_grad()\n\n\n"
        "def head():\n    return HEAD\n",
    }
    assert port(library)[0] == library
