"""A program that may leave its GPU unused must run both ways once it is repaired."""

import pytest
from support.fixtures import fix
from support.programs import Backend, assert_same_numbers, run_program

from placefix.model.settings import Settings

START = """\
import os
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
use_cuda = bool(os.environ.get("NOT_SET", "OPTION"))
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
loader = DataLoader(TensorDataset(torch.randn(4, 3), torch.tensor([0, 1, 1, 0])), batch_size=2)
net = nn.Linear(3, 2)
"""
LOOP = """
for x, y in loader:
    if use_cuda:
        x = x.to(device)
    print(cross_entropy(net(x), y).item())
"""
SAMPLE = "\nprint(net(torch.ones(3)).sum().item())\n"
TRAIN = """
def train(net):
    net.to(device)
    for x, y in loader:
        net(x.to(device)).sum().backward()
"""
BROKEN = {
    "labels": "if use_cuda:\n    net.to(device)" + LOOP,
    "sent back": "net.to(device)\nif not use_cuda:\n    net.cpu()" + LOOP,
    "sample": "if use_cuda:\n    net.cuda()\ntorch.ones(1, device=device) if use_cuda else 0"
    + SAMPLE,
    "wrapper": "if use_cuda:\n    net = nn.Sequential(net).to(device)" + SAMPLE,
    "other device": 'net.to(device if use_cuda else "cpu")' + SAMPLE,
    "training": TRAIN + "if use_cuda:\n    train(net)" + SAMPLE,
    "tensor": """
table = torch.ones(3, 3)
if use_cuda:
    table = table.to(device)
print((table + torch.eye(3)).sum().item())
""",
    "second model": """
head = nn.Linear(2, 2)
if use_cuda:
    net.to(device)
for x, y in loader:
    if use_cuda:
        x = x.to(device)
    print(head(net(x)).sum().item())
""",
}


def run(text, option, backend=Backend.SIMULATED):
    return run_program({"main.py": text.replace("OPTION", option)}, backend)


def fixed(text):
    return fix({"main.py": text}, Settings())[0]["main.py"]


@pytest.mark.parametrize("program", BROKEN.values(), ids=BROKEN)
def test_a_repair_follows_the_option(program):
    broken = START + program
    assert run(broken, "on").broke_device_rule
    for option in ("on", ""):
        result = run(fixed(broken), option)
        assert result.error is None, fixed(broken)
        assert_same_numbers(result, run(broken, ""))


def test_a_device_with_no_fallback_is_used_only_where_there_is_a_gpu():
    guarded = BROKEN["labels"].replace("use_cuda", "torch.cuda.is_available()")
    repaired = fixed(START + 'device = torch.device("cuda:0")\n' + guarded)
    assert run(repaired, "", Backend.CPU).error is None
    assert run(repaired, "").error is None


@pytest.mark.parametrize(
    "built",
    [
        "net = nn.Linear(3, 2).cuda() if use_cuda else nn.Linear(3, 2)",
        "if use_cuda:\n    net = nn.Linear(3, 2).to(device)\nelse:\n    net = nn.Linear(3, 2)",
    ],
)
def test_the_model_of_the_side_without_a_gpu_stays(built):
    program = START + built + LOOP.replace("x = x.to(device)", "x, y = x.to(device), y.to(device)")
    assert fixed(program) == program
