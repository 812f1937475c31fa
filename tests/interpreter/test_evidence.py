import pytest
from support.reveal import PRELUDE

import placefix

LOOP = """
import zoo
net = zoo.load().cuda()
for first, label in zoo.batches():
    label = label.cuda()
    net(first).backward()
"""


def test_an_item_that_may_be_text_is_not_moved_unasked():
    result = placefix.fix_source(PRELUDE + LOOP)
    assert [finding.safety for finding in result.findings] == ["unsafe"]
    assert not result.fixed


def test_an_item_that_has_a_shape_is():
    result = placefix.fix_source(PRELUDE + LOOP + "    print(first.shape)\n")
    assert "first = first.cuda()" in result.source


def test_apex_leaves_a_model_where_it_is():
    program = """
from apex import amp
device = torch.device("cuda")
model = nn.Linear(2, 2)
model, optimizer = amp.initialize(model, torch.optim.SGD(model.parameters()))
model(torch.ones(2, device=device))
"""
    assert "nn.Linear(2, 2).to(device)" in placefix.fix_source(PRELUDE + program).source


def test_a_store_from_outside_does_not_replace_a_private_attribute():
    program = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.__table = torch.ones(3)
    def forward(self, x):
        return x + self.__table
net = Net()
net.__table = 2.0
net(torch.ones(3).cuda())
"""
    assert "self.__table.to(x.device)" in placefix.fix_source(PRELUDE + program).source


def test_an_array_compared_with_text_has_dimensions():
    program = """
def stops(x: torch.Tensor):
    return x * torch.tensor(np.array(["a", "*"]) == "*")
"""
    assert "device=x.device" in placefix.fix_source(PRELUDE + program).source


def test_a_loop_takes_what_iter_yields_even_if_there_is_a_next():
    program = """
class Batches:
    def __iter__(self):
        yield next(self).cuda()
    def __next__(self):
        return torch.ones(2)
for batch in Batches():
    batch + torch.ones(2).cuda()
"""
    result = placefix.fix_source(PRELUDE + program)
    assert (result.source, list(result.findings)) == (PRELUDE + program, [])


def test_a_model_is_followed_again_once_it_is_given_a_stray():
    program = """
class Net(nn.Module):
    def forward(self, x):
        return x * self.scale
net, x = Net().cuda(), torch.ones(2).cuda()
net.scale = 2
net(x)
net.scale = torch.ones(2)
net(x)
"""
    assert placefix.fix_source(PRELUDE + program).fixed


def test_calls_that_go_well_leave_room_to_follow_one_that_does_not():
    program = """
class Net(nn.Module):
    def forward(self, x):
        return x + self.shift
    def __init__(self):
        super().__init__()
        self.shift = nn.Parameter(torch.ones(2))
net, x = Net().cuda(), torch.ones(2).cuda()
"""
    calls = "net(x)\n" * 50 + "net(torch.zeros(2))\n"
    assert "zeros(2, device=" in placefix.fix_source(PRELUDE + program + calls).source


def test_a_part_that_is_cast_and_then_moved_shows_where_the_others_are():
    program = """
import zoo
net = nn.Linear(2, 2).cuda()
for past, future in zoo.batches():
    past = past.float()
    future = future.float().cuda()
    (net(past) - future).backward()
"""
    assert "past = past.cuda()" in placefix.fix_source(PRELUDE + program).source


def test_a_writer_of_summaries_takes_tensors_from_any_device():
    program = """
from torch.utils.tensorboard import SummaryWriter
writer, net = SummaryWriter(), nn.Linear(2, 2).cuda()
picture = torch.ones(1, 2)
writer.add_image("input", picture)
writer.add_graph(net, picture)
"""
    assert 'ones(1, 2, device="cuda")' in placefix.fix_source(PRELUDE + program).source


def test_the_layers_of_a_backbone_that_an_option_picks_have_weights():
    program = """
from torchvision import models
backbone = models.resnet18() if sys.argv[1] else models.resnet50()
encoder = nn.Sequential(*list(backbone.children())[:-1]).cuda()
encoder(torch.ones(1, 3, 8, 8))
"""
    assert 'device="cuda"' in placefix.fix_source(PRELUDE + program).source


def test_an_average_of_a_model_leaves_the_model_where_it_is():
    program = """
class Average(torch.optim.swa_utils.AveragedModel):
    def __init__(self, model):
        super().__init__(model, "cuda")
net = nn.Linear(2, 2)
average = Average(net)
net(torch.ones(2).cuda())
"""
    assert "nn.Linear(2, 2).cuda()" in placefix.fix_source(PRELUDE + program).source


def test_a_graph_is_moved_whole_whichever_data_set_it_is_from():
    program = """
from torch_geometric.datasets import CitationFull, Planetoid
from torch_geometric.nn import GCNConv
from torch_geometric.utils import dropout_adj
graph = (CitationFull("a") if sys.argv[1] else Planetoid("b"))[0]
GCNConv(2, 2).cuda()(graph.x, dropout_adj(graph.edge_index)[0])
"""
    assert '"b"))[0].cuda()' in placefix.fix_source(PRELUDE + program).source


def test_a_grid_of_device_pictures_is_brought_to_the_host_for_numpy():
    program = """
import pictures
from torchvision.utils import make_grid
np.transpose(make_grid(pictures.load().cuda()[:4]))
"""
    assert "[:4]).cpu())" in placefix.fix_source(PRELUDE + program).source


def test_a_model_that_keeps_state_is_followed_again():
    program = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = None
    def forward(self, x):
        if self.last is not None:
            print(self.last + torch.ones(2))
        self.last = x * 2
net, x = Net().cuda(), torch.ones(2).cuda()
net(x)
net(x)
"""
    assert "ones(2, device=" in placefix.fix_source(PRELUDE + program).source


def test_what_a_moved_model_builds_for_unseen_code_stays_on_the_host():
    program = """
import solver
class Matcher(nn.Module):
    def forward(self, x):
        costs = torch.ones(2)
        solver.assign(costs)
        return x + costs
Matcher().cuda()(torch.ones(2).cuda())
"""
    assert "costs = torch.ones(2)\n" in placefix.fix_source(PRELUDE + program).source


def test_a_class_that_a_looked_up_recipe_names_builds_on_the_host():
    program = """
import recipes, sys
net = getattr(recipes, sys.argv[1]).base(3)
optimizer = torch.optim.SGD(net.parameters())
net(torch.ones(3).cuda())
"""
    assert ".base(3).cuda()" in placefix.fix_source(PRELUDE + program).source


def test_results_out_of_sight_do_not_erase_those_of_another_path():
    program = """
import sys, unseen
def split(batch):
    if sys.argv[1:]:
        return unseen.split(batch.shape)
    return batch[:, :2], batch[:, 2:]
x, y = split(torch.ones(2, 4))
nn.Linear(2, 2).cuda()(x)
"""
    assert placefix.fix_source(PRELUDE + program).fixed


def test_a_scatter_needs_its_index_on_the_device():
    program = """
from torch_scatter import scatter_add
scatter_add(torch.ones(3).cuda(), torch.arange(3))
"""
    assert 'arange(3, device="cuda")' in placefix.fix_source(PRELUDE + program).source


def test_a_trainer_that_nothing_in_sight_builds_is_on_the_device_of_its_options():
    program = """
class Runner:
    def __init__(self, options):
        self.options = options
    def train(self):
        net = nn.Linear(2, 1).to(self.options.device)
        for x in torch.utils.data.DataLoader(torch.ones(4, 2)):
            net(x).sum().backward()
"""
    assert "x = x.to(self.options.device)" in placefix.fix_source(PRELUDE + program).source


@pytest.mark.parametrize(("use", "is_fixed"), [("", True), ("if len(net.bias) > 5: ", False)])
def test_a_device_that_only_a_gpu_sets_serves_where_it_is_read_anyway(use, is_fixed):
    program = f"""
net = nn.Linear(2, 2)
if torch.cuda.is_available():
    device = torch.device("cuda")
{use}net.to(device)
x = torch.from_numpy(np.ones(2))
net(x)
"""
    assert (".ones(2)).to(device)" in placefix.fix_source(PRELUDE + program).source) == is_fixed


def test_a_solver_calls_its_function_on_the_device():
    program = """
from torchdiffeq import odeint
mixing = torch.eye(2)
odeint(lambda t, y: mixing @ y, torch.ones(2).cuda(), torch.tensor([0.0, 1.0]))
"""
    assert 'eye(2, device="cuda")' in placefix.fix_source(PRELUDE + program).source


def test_a_shuffled_list_keeps_its_tensors():
    program = """
import random
rows = [torch.ones(2), torch.zeros(2)]
random.shuffle(rows)
nn.Linear(2, 2).cuda()(rows[0])
"""
    assert 'zeros(2, device="cuda")' in placefix.fix_source(PRELUDE + program).source


def test_a_model_that_is_loaded_from_where_it_was_saved_is_followed():
    program = """
class Pairs(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows = nn.Embedding(4, 2)
    def forward(self, left, right):
        return self.rows(left) * self.rows(right)
torch.save(Pairs().cuda(), "pairs.pt")
torch.load("pairs.pt")(torch.arange(2).cuda(), torch.arange(3))
"""
    assert 'arange(3, device="cuda")' in placefix.fix_source(PRELUDE + program).source


def test_a_star_import_of_tqdm_gives_tqdm():
    program = """
from tqdm import *
for x in tqdm(torch.utils.data.DataLoader(torch.ones(4, 2))):
    nn.Linear(2, 1).cuda()(x)
"""
    assert "x = x.cuda()" in placefix.fix_source(PRELUDE + program).source


def test_an_option_is_no_switch_if_a_nested_block_of_the_other_side_uses_cuda():
    program = """
def start(x, options):
    if options.is_random:
        if options.is_normal:
            return x + torch.randn(2).cuda()
        x = x + torch.rand(2)
    else:
        x = x.cuda()
    return x
import options
start(torch.ones(2).cuda(), options)
"""
    assert "torch.rand(2, device=" in placefix.fix_source(PRELUDE + program).source


def test_a_read_in_the_other_side_of_an_if_misses_no_write():
    program = """
from .scores import rmse
guesses = torch.ones(2).cuda()
if len(guesses) > 1:
    rmse(guesses.numpy())
else:
    print(guesses)
"""
    assert "guesses.cpu().numpy()" in placefix.fix_source(PRELUDE + program).source


@pytest.mark.parametrize("optimizer", ["torch.optim.LBFGS", "zoo.optimizer"])
def test_an_optimizer_calls_the_method_that_it_is_given(optimizer):
    program = f"""
import zoo
class Fit:
    def __init__(self, target):
        self.net, self.target = nn.Linear(2, 2).cuda(), target
    def loss(self):
        return (self.net.weight - self.target).sum()
{optimizer}([]).step(Fit(torch.ones(2)).loss)
"""
    assert placefix.fix_source(PRELUDE + program).fixed


def test_a_loop_over_a_library_data_set_gives_host_samples():
    program = """
from torchvision import datasets, transforms
pictures = datasets.MNIST("data", transform=transforms.ToTensor())
batch = torch.stack([sample[0] for sample in pictures])
nn.Linear(28, 2).cuda()(batch)
"""
    assert "sample[0].cuda()" in placefix.fix_source(PRELUDE + program).source


@pytest.mark.parametrize(
    ("settings", "flag"),
    [
        ("class options:\n    cuda = 1", "options.cuda"),
        ("options = {'use_cuda': 1}", "options['use_cuda']"),
    ],
)
def test_a_flag_that_is_set_in_code_names_the_device(settings, flag):
    program = f"""
{settings}
net = nn.Linear(2, 2)
if {flag}:
    net.cuda()
for _ in range(2):
    net(torch.ones(2))
net.cpu()
"""
    assert f"if {flag} else" in placefix.fix_source(PRELUDE + program).source


def test_a_model_may_be_moved_by_two_modes():
    program = """
net = nn.Linear(2, 2)
if sys.argv[1] == "train":
    net.cuda()
if sys.argv[2] == "tune":
    net.cuda()
    if len(sys.argv) > 3:
        net(torch.ones(2))
"""
    assert "device=" in placefix.fix_source(PRELUDE + program).source


def test_a_handler_around_all_of_training_hides_no_mismatch():
    program = """
def train():
    nn.Linear(2, 2).cuda()(torch.ones(2))
try:
    train()
except RuntimeError as error:
    print(error)
"""
    assert placefix.fix_source(PRELUDE + program).fixed


def test_a_host_tensor_that_a_loop_may_not_replace_moves_too():
    program = """
x = torch.ones(3).cuda()
floor = torch.zeros(3)
for _ in sys.argv[1:]:
    floor = torch.ones(3)
x.clamp(min=floor)
"""
    assert "floor = torch.zeros(3)\n" not in placefix.fix_source(PRELUDE + program).source


def test_an_entry_of_a_dict_names_the_device_of_what_it_meets():
    program = """
def masked(batch):
    return batch["ids"] * torch.from_numpy(np.ones(2))
masked({"ids": torch.ones(2, device=torch.accelerator.current_accelerator())})
"""
    assert '.to(batch["ids"].device)' in placefix.fix_source(PRELUDE + program).source


def test_the_function_data_parallel_moves_the_inputs_and_not_the_model():
    program = """
device, net = torch.device("cuda"), nn.Linear(2, 2)
nn.parallel.data_parallel(net, torch.ones(4, 2)) + torch.ones(2, device=device)
"""
    fixed = placefix.fix_source(PRELUDE + program).source
    assert fixed == PRELUDE + program.replace("nn.parallel", "net.to(device)\nnn.parallel")
