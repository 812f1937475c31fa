"""The class that `batch-not-moved` writes into the user's code."""

from support.fixtures import fix
from support.programs import Backend, run_program

from placefix.model.settings import Settings

BROKEN = """\
import torch
from torch.utils.data import DataLoader, TensorDataset

device = torch.device("cuda")
model = torch.nn.Linear(3, 1).to(device)
loader = DataLoader(TensorDataset(torch.rand(4, 3), torch.rand(4, 1)), batch_size=2)
for x, y in loader:
    torch.nn.functional.mse_loss(model(x), y)
"""
CHECKS = """
import collections, copy, types

assert isinstance(loader, DeviceLoader)
assert (len(loader), len(loader.dataset), len(loader.sampler)) == (2, 4, 4)
assert [len(list(loader)) for epoch in range(2)] == [2, 2]
assert len(copy.deepcopy(loader)) == 2

class Graph:
    def to(self, device):
        return f"on {device}"

t, Pair = torch.ones(1), collections.namedtuple("Pair", "a b")
nested = {"pair": Pair(t, "name"), "list": [(t, 3)], "view": types.MappingProxyType({0: t})}
[(moved, graph)] = DeviceLoader([(nested, Graph())], device)
assert moved["pair"].a.is_cuda and moved["pair"].b == "name"
assert moved["list"][0][0].is_cuda and type(moved["list"][0]) is tuple
assert moved["view"][0].is_cuda and not t.is_cuda
assert graph == "on cuda"
"""


def test_its_imports_take_no_name_that_the_file_uses():
    fixed, _ = fix({"main.py": BROKEN + "Mapping = 1\n"}, Settings())
    checks = "assert [*DeviceLoader([{0: torch.ones(1)}], device)][0][0].is_cuda"
    assert run_program({"main.py": fixed["main.py"] + checks}, Backend.SIMULATED).error is None


def test_it_moves_nested_batches_and_stands_in_for_its_loader():
    fixed, _ = fix({"main.py": BROKEN}, Settings())
    assert run_program({"main.py": fixed["main.py"] + CHECKS}, Backend.SIMULATED).error is None
