"""Programs where an edit that looks right would do harm or mean nothing."""

import pytest
from support.fixtures import check, describe
from support.reveal import PRELUDE

import placefix
from placefix.model.settings import DEFAULTS


def test_a_name_that_is_only_ever_cuda_is_no_anchor():
    program = """
def build():
    label = "cuda"
    return nn.Linear(2, 2)
def score(model, device="cuda" if torch.cuda.is_available() else "cpu"):
    return model(torch.ones(2).to(device))
score(build())
"""
    assert "to(label)" not in placefix.fix_source(PRELUDE + program).source


def test_a_meter_that_a_model_keeps_is_no_layer():
    program = """
import meters
class Trainer(nn.Module):
    def __init__(self):
        super().__init__()
        self.confusion = meters.Confusion()
    def forward(self, scores):
        self.confusion.add(torch.zeros(3), scores.relu())
"""
    result = placefix.fix_source(PRELUDE + program)
    assert not result.fixed and not result.findings


def test_a_move_is_not_put_under_an_option_that_only_moves_something_else():
    program = """
import options
args, net = options.read(), nn.Linear(2, 2)
if args.cuda:
    net.cuda()
graph, features = torch.eye(2), torch.from_numpy(np.ones(2))
if args.mixed:
    graph = graph.cuda()
net(features)
"""
    source = placefix.fix_source(PRELUDE + program).source
    assert source != PRELUDE + program
    assert "    features = " not in source


def test_no_move_is_put_between_a_tensor_and_its_update():
    program = """
import unseen
for step in range(2):
    total = torch.zeros(3) if step % 2 else torch.ones(3).cuda()
    unseen.inspect(total)
    total.data.add_(torch.ones(3).cuda())
"""
    result = placefix.fix_source(PRELUDE + program)
    assert result.findings
    assert not result.fixed


def test_a_loss_is_not_brought_to_a_host_total():
    program = """
import unseen
net, total = nn.Linear(2, 1).cuda(), torch.zeros(1)
unseen.inspect(total)
total += net(torch.ones(3, 2).cuda()).sum(0)
total.backward()
"""
    result = placefix.fix_source(PRELUDE + program)
    assert result.findings
    assert not result.fixed


TAKES_VIEWS = """
import collections
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(2, 2)
    def forward(self, views):
        {}
        return out
net = Net().cuda()
x = torch.ones(2)
x.numpy()
views = {}
net(views)
"""


FIRST = "out = self.fc(views[0])"


@pytest.mark.parametrize(
    ("body", "views", "is_copied"),
    [
        (FIRST, "[x]", True),
        (FIRST, "(x, x + 1)", True),
        (FIRST, "(x, x)", False),
        (FIRST, "collections.deque([x])", False),
        ("out = self.fc(next(views))", "(view for view in [x])", False),
        ("out = self.fc(views['a'])", "collections.OrderedDict(a=x)", False),
        ("out = self.fc(views['a']); views |= {'b': 1}", "{'a': x}", False),
        (FIRST + ", views", "[x]", False),
        (FIRST + "; self.last = views", "[x]", False),
        (FIRST + "; del views[0]", "[x]", False),
    ],
)
def test_a_container_is_copied_only_where_nothing_can_tell(body, views, is_copied):
    source = placefix.fix_source(PRELUDE + TAKES_VIEWS.format(body, views)).source
    assert ("net(views)" not in source) == is_copied


def test_a_container_that_a_hook_sees_is_not_copied():
    program = TAKES_VIEWS.format(FIRST, "[x]; net.register_forward_hook(print)")
    assert "net(views)" in placefix.fix_source(PRELUDE + program).source


@pytest.mark.parametrize("function", ["clip", "steps['clip']"])
def test_the_other_side_of_an_if_reads_a_write_on_the_next_pass(function):
    program = f"""
from .scores import steps
def clip(array): array[:] = 0
guesses = torch.ones(2).cuda()
for index in range(2):
    if len(guesses) > index * 5:
        {function}(guesses.numpy())
    else:
        print(guesses)
"""
    assert ".cpu()" not in placefix.fix_source(PRELUDE + program).source


def test_a_model_that_was_saved_before_its_move_loads_on_the_host():
    program = """
model = nn.Linear(2, 1)
torch.save(model, "model.pt")
model.cuda()
torch.load("model.pt")(torch.ones(3, 2))
"""
    assert placefix.fix_source(PRELUDE + program).source == PRELUDE + program


def test_a_vector_that_numpy_squeezes_may_be_a_scalar():
    program = """
import numpy
numpy.squeeze(torch.ones(1)) * torch.ones(2).cuda()
"""
    assert placefix.fix_source(PRELUDE + program).source == PRELUDE + program


@pytest.mark.parametrize(
    "program",
    [
        """
nets = {name: nn.Linear(2, 1) for name in "ab"}
nets["a"].cuda()
nets["b"](torch.ones(3, 2))
""",
        """
net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)).cuda()
net[1].cpu()
for name, layer in net.named_children():
    if name == "1":
        layer.weight * torch.ones(2, 2)
""",
        """
net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)).cuda()
for layer in net.children():
    layer.cpu()
net(torch.ones(3, 2))
""",
        """
torch.save(nn.Linear(2, 1).cuda(), "runs/net.pt")
torch.save(nn.Linear(2, 1), "runs/" + "net.pt")
torch.load("runs/net.pt")(torch.ones(3, 2))
""",
    ],
)
def test_a_model_on_the_host_among_moved_ones_keeps_its_inputs_there(program):
    assert placefix.fix_source(PRELUDE + program).source == PRELUDE + program


def test_a_move_is_not_taken_ahead_of_a_copy_that_stays_on_the_host():
    program = """
import copy
model = nn.Linear(2, 2)
optimizer = torch.optim.Adam(model.parameters())
optimizer.load_state_dict(torch.load("optimizer.pt"))
average = copy.deepcopy(model)
model.cuda()
"""
    result = placefix.fix_source(PRELUDE + program)
    assert [one.rule for one in result.findings] == ["optimizer-restored-before-move"]
    assert not result.fixed


@pytest.mark.parametrize("function", ["shuffle", "resample"])
def test_scikit_learn_picks_rows_on_any_device(function):
    program = f"""
from sklearn.utils import {function}
x, y = {function}(torch.ones(4, 2).cuda(), torch.ones(4, 2).cuda())
nn.Linear(2, 2).cuda()(x + y)
"""
    result = placefix.fix_source(PRELUDE + program)
    assert not result.fixed and not result.findings


def test_a_list_of_fields_is_not_moved_whole_if_some_may_be_no_tensors():
    program = """
import zoo
def collate(rows):
    return [torch.stack(rows[i]) if i < 2 else rows[i].tolist() for i in zoo.columns()]
net = nn.Linear(2, 2).cuda()
for fields in torch.utils.data.DataLoader(zoo.data(), collate_fn=collate):
    x, y = [field for field in fields[:-1]]
    net(x).cuda()
"""
    assert "in fields]" not in placefix.fix_source(PRELUDE + program).source


def test_what_a_helper_differentiates_by_is_not_copied_at_the_call():
    program = """
import zoo
def slope(output, point):
    return torch.autograd.grad(output, point)[0]
net = nn.Linear(2, 1).cuda()
x = torch.ones(3, 2, requires_grad=True)
zoo.plot(x)
slope(net(x).sum(), x) * torch.ones(3, 2).cuda()
"""
    assert ", x.cuda())" not in placefix.fix_source(PRELUDE + program).source


def test_a_forward_pass_that_sums_a_list_with_numpy_keeps_its_gradients():
    program = """
class Net(nn.Linear):
    def forward(self, x):
        return np.sum([self.weight * x, self.weight], 0)
Net(2, 2).cuda()(torch.ones(2).cuda())
"""
    result = placefix.fix_source(PRELUDE + program)
    assert result.findings and not result.fixed


@pytest.mark.parametrize(
    ("method", "built"),
    [
        ("def to(self, *given): super().to(*given); return self", "Noise().to('cuda')"),
        ("def forward(self, x): self.to(x.device); return x * self.level", "Noise()"),
    ],
)
def test_a_model_that_is_not_followed_may_move_itself(method, built):
    library = f"""
import torch
class Noise(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.level = torch.nn.Parameter(torch.ones(2))
    def forward(self, x): return x * self.level
    {method}
"""
    test = f"""
import torch
from noise import Noise
def test_noise():
    {built}(torch.ones(2, device="cuda"))
"""
    assert describe(check({"noise.py": library, "tests/test_noise.py": test}, DEFAULTS)) == []


@pytest.mark.parametrize(
    ("built", "is_reported"),
    [("Noise()", False), ("Net(device=place)", False), ("Net()", True)],
)
def test_a_test_moves_a_model_only_if_it_learns_and_is_told_no_device(built, is_reported):
    library = """
import torch
class Noise(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("sigma", torch.ones(1))
    def forward(self, x):
        return x + self.sigma.to(x.device)
class Net(torch.nn.Module):
    def __init__(self, device="cpu"):
        super().__init__()
        self.fc = torch.nn.Linear(2, 2)
        self.to(device)
    def forward(self, x):
        return self.fc(x)
"""
    test = f"""
import torch
from nets import Net, Noise
def test_runs(place):
    model = {built}
    model(torch.ones(2, device=place))
"""
    findings = check({"nets.py": library, "tests/test_nets.py": test}, DEFAULTS)
    assert bool(findings) == is_reported
