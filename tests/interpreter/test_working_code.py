"""Idioms of working repositories, in which an edit would crash or is of no use."""

import pytest
from support.reveal import PRELUDE

import placefix

DEVICE = 'device = torch.device("cuda")\n'

LEFT_ALONE = {
    "a move does not go above the choice of its GPU": """
net = nn.Linear(2, 1)
optimizer = torch.optim.Adam(net.parameters())
optimizer.load_state_dict(torch.load("last.pt"))
torch.cuda.set_device(int(sys.argv[1]))
net.cuda()
""",
    "a field of one of two objects is moved": """
class Cora:
    def __init__(self):
        self.labels = torch.ones(2)
class Karate(Cora):
    pass
data = Cora() if sys.argv[1:] else Karate()
data.labels = data.labels.to(device)
print(data.labels + torch.ones(2, device=device))
""",
    "a state dict is copied into a wrapped model": """
def restore(path, net):
    stored = torch.load(path, map_location="cpu")["weights"]
    merged = {key: stored[key] for key in net.state_dict()}
    net.module.load_state_dict(merged)
restore("net.pt", nn.Linear(3, 1).to(device))
""",
    "tensors are broadcast wherever they are": """
def filled(value, shape):
    value, _ = torch.broadcast_tensors(value, torch.empty(shape))
    return value
filled(torch.ones(1, device=device), (2, 3)) + torch.ones(3, device=device)
""",
    "a cell borrows the weights of a moved layer": """
layer, cell = nn.GRU(2, 2).to(device), nn.GRUCell(2, 2, bias=False)
cell.weight_hh.data = layer.weight_hh_l0.data
cell.weight_ih.data = layer.weight_ih_l0.data
cell(torch.ones(1, 2, device=device))
""",
    "a model visits the device one part at a time": """
class Tall(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.body, self.head = nn.Embedding(4, 2), nn.Linear(2, 2), nn.Linear(2, 2)
    def forward(self, ids):
        return self.head(self.body(self.table(ids)))
def stop(layer, inputs):
    raise StopIteration
net = Tall()
net.table.to(device)
net.body.register_forward_pre_hook(stop)
try:
    net(torch.ones(1, dtype=torch.long, device=device))
except StopIteration:
    pass
net.table.cpu()
""",
    "a part of either of two pretrained models is moved": """
from transformers import OPTForCausalLM, OPTModel
kind = OPTForCausalLM.from_pretrained("a") if sys.argv[1:] else OPTModel.from_pretrained("b")
kind.decoder.embed_tokens.to(device)
kind(torch.ones(1, 2, dtype=torch.long, device=device))
""",
    "one side spreads the layers over several devices": """
class Wide(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(2, 2)
    def spread(self):
        for index, part in enumerate(self.children()):
            part.to(torch.device("cuda", index))
    def forward(self, x):
        return self.body(x)
net = Wide()
if sys.argv[1:]:
    net.spread()
elif torch.cuda.is_available():
    net.cuda()
net(torch.ones(2, device=device))
""",
    "the layers of an unseen model are no batches": """
net = eval("build")()
net.cuda()
for index, layer in enumerate(net.modules()):
    sizes = layer.weight.data.abs().clone()
    kept = sizes.gt(0.1).float().cuda()
    layer.weight.data.mul_(kept)
""",
    "a default does not undo the moves of a batch's fields": """
def error(x, extra=None):
    if extra is None:
        extra = {}
    return torch.cat([x, extra["side"]["goal"]])
for x, extra in torch.utils.data.DataLoader(eval("rows")):
    x = x.to(device)
    extra["side"] = {key: one.to(device) for key, one in extra["side"].items()}
    error(x, extra)
""",
    "a field from a collate function may be a count": """
def cost(piece):
    return piece["x"].to(device).sum() / piece["count"]
for piece in torch.utils.data.DataLoader(eval("rows"), collate_fn=eval("pack")):
    piece["y"].to(device).sum()
    cost(piece)
""",
    "either of two collate functions gives an object that moves itself": """
class Cloud:
    def __init__(self, rows):
        self.points = torch.stack(rows)
    def to(self, device):
        self.points = self.points.to(device)
def whole(rows):
    return Cloud(rows)
def first(rows):
    return Cloud(rows[:1])
net, collate = nn.Linear(3, 2).to(device), whole if sys.argv[1:] else first
for cloud in torch.utils.data.DataLoader(eval("rows"), collate_fn=collate):
    cloud.to(device)
    net(cloud.points.clone())
""",
    "a method that is picked by name is no `__init__`": """
class Head(nn.Module):
    def __init__(self, args, classes=2):
        super().__init__()
        self.out = self.make()
    def make(self):
        layers = nn.Sequential(nn.Linear(4, 2))
        return layers
    def forward(self, *inputs, **options):
        return getattr(self, "_" + options.pop("mode"))(*inputs)
    def _blank(self, x, y):
        return x.new_zeros(2)
    def _score(self, x, y):
        return self.out(y)
class Net(nn.Module):
    def __init__(self, args):
        super().__init__()
        self.stem, self.head = nn.RNN(4, 4), Head(args)
    def forward(self, x):
        steps, last = self.stem(x)
        return self.head(steps, x, mode="score")
Net(eval("args")).to(device)(torch.ones(3, 4).to(device))
""",
    "a string picks the branch for arrays": """
def rescale(values, kind="torch"):
    if kind == "numpy":
        return values / np.max(values, (0, 1))
    return values / values.max()
rescale(torch.ones(2, 3, device=device))
""",
    "the `generate` of an unseen model may move its input": """
model = eval("build")().to(device)
model.generate(torch.arange(3))
""",
    "a logger's writer is no layer": """
from lightning import LightningModule
class System(LightningModule):
    def validation_step(self, batch, index):
        self.logger.experiment.add_images("guess", torch.ones(1, 3, 2, 2), batch.size(0))
""",
    "the options that a model keeps are no layer": """
import argparse
class Net(nn.Linear):
    def __init__(self, options):
        super().__init__(2, 2)
        self.options = options
options = argparse.ArgumentParser().parse_args()
net = Net(options).to(device)
net(options.send(torch.ones(2), device))
""",
    "a subclass of Tensor comes to the host": """
class Noise(torch.Tensor):
    def to(self, *places):
        return Noise(self)
print(Noise(torch.ones(2)).to(device).cpu().numpy())
""",
    "a SciPy matrix has a shape": """
import scipy.sparse as sp
class Graph(nn.Module):
    def refresh(self, links):
        weights = torch.ones(4)
        weights[0] = links.shape[0] / links.sum()
        return weights
""",
    "a SciPy method gives an array": """
def inverse_degrees(graph):
    dense = torch.as_tensor(graph.toarray())
    return torch.eye(dense.shape[0]) * dense.diag()
""",
    "an entry of an output may hold arrays": """
import zoo
found = zoo.detector().to(device)(torch.ones(3).to(device))
for box in found["boxes"]:
    np.min(box.reshape(-1, 2), axis=0)
""",
    "a vocabulary has a size": """
class Decoder(nn.Module):
    def __init__(self, vocab):
        super().__init__()
        self.vocab, self.out = None, nn.Linear(2, vocab.size()[0])
        self.vocab = vocab
    def forward(self, x, labels):
        return self.out(x) + self.vocab.get_mask(labels)
""",
    "numpy sums a list of tensors in forward": """
class Layers(nn.Module):
    def forward(self, x):
        return np.sum([x.relu(), x.sigmoid()], 0)
Layers().to(device)(torch.ones(2).to(device))
""",
    "a library has dispatched one of the models": """
from transformers import AutoModel
def load():
    if len(sys.argv) > 1:
        net = AutoModel.from_pretrained("a", device_map="auto", load_in_8bit=True)
    else:
        net = AutoModel.from_pretrained("a")
    return net
def probe(net):
    ids = torch.ones(2).cuda()
    return net(input_ids=ids)
probe(load())
""",
    "a helper gives tuples of two lengths": """
from torch.utils.data import DataLoader
import corpus
def placed(batch):
    if len(batch) == 3:
        names, x, y = batch
        return names, torch.from_numpy(x).to(device), torch.from_numpy(y).to(device)
    names, x = batch
    return names, torch.from_numpy(x).to(device)
net = nn.Linear(2, 2).to(device)
for batch in DataLoader(corpus.Rows(), collate_fn=corpus.pack):
    batch = placed(batch)
    x, y = batch[1:]
    net(batch[1])
    (net(x) * y.float()).sum().backward()
""",
    "the other side of is_cuda": """
def padded(x, w):
    h = x.mm(w)
    rows = [h]
    if h.is_cuda:
        rows.append(torch.zeros(1, 2).cuda())
    else:
        rows.append(torch.zeros(1, 2))
    return torch.cat(rows)
""",
    "requires_grad_ gives the parameter back": """
class Gain(nn.Module):
    def __init__(self, learns):
        super().__init__()
        self.factor = nn.Parameter(torch.ones(4)).requires_grad_(learns)
    def forward(self, x):
        return self.factor.unsqueeze(0) * x.t()
""",
    "a buffer is placed by hand": """
class Store(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.rand(6, 2).to(device))
Store().rows[torch.arange(3, device=device)]
""",
    "the layers are placed by hand": """
class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 2)
        self.head.to(device)
for weight in Scorer().parameters():
    weight - torch.ones(4, device=device)
""",
    "a legacy constructor is told a device": """
def ranked(boxes: torch.Tensor):
    return torch.Tensor([2, 0, 1], device=boxes.device) * boxes
""",
    "a placeholder is replaced out of sight": """
class Cloud:
    def __init__(self):
        self.points = torch.empty(0)
    def prune(self, mask):
        self.points = self.points[mask]
cloud = Cloud()
getattr(cloud, sys.argv[1])()
cloud.prune(torch.ones(3, device=device) > 0)
""",
    "a SparseTensor has a method for its device": """
from torch_sparse import SparseTensor
def degrees(links: torch.Tensor):
    return links.sum(dim=1) + torch.ones(3)
""",
    "a graph is moved field by field": """
import graphs
class Molecules(torch.utils.data.Dataset):
    def __getitem__(self, index):
        return graphs.read(index), 0
net = graphs.network().to(device)
graph, _ = Molecules()[0]
graph.ndata["x"] = graph.ndata["x"].to(device)
net(graph)
""",
    "the layers of a model are no batches": """
import zoo
for layer in zoo.load().modules():
    mask = layer.weight.abs().gt(0).float().to(device)
    layer.weight.grad.data.mul_(mask)
""",
    "a helper gives an array or what unseen code makes of it": """
import tiles
def picture(x, is_tiled):
    return tiles.join(x).to(device) if is_tiled else x.cpu().numpy()
np.ones_like(picture(torch.ones(2, 2, device=device), len(sys.argv) > 1).transpose([1, 0]))
""",
    "an averaged model is restored": """
net = nn.Linear(4, 1)
torch.optim.swa_utils.AveragedModel(net).load_state_dict(torch.load("net.pt"))
net.to(device)
""",
}


def fixed(program):
    return placefix.fix_source(PRELUDE + DEVICE + program).source.removeprefix(PRELUDE + DEVICE)


@pytest.mark.parametrize("idiom", LEFT_ALONE)
def test_is_left_alone(idiom):
    assert fixed(LEFT_ALONE[idiom]) == LEFT_ALONE[idiom]


@pytest.mark.parametrize(
    "shift",
    [
        "self.shift = nn.Parameter(torch.ones(2)) if shifted else None",
        "self.shift = None\n        if shifted: self.shift = nn.Parameter(torch.ones(2))",
        "if shifted: self.shift = nn.Parameter(torch.ones(2))\n        else: self.shift = None",
        'if shifted: self.shift = None\n        else: self.register_buffer("shift", torch.ones(2))',
    ],
)
def test_an_optional_weight_names_no_device(shift):
    program = f"""
class Gate(nn.Module):
    def __init__(self, shifted):
        super().__init__()
        {shift}
        self.gain = nn.Parameter(torch.ones(4))
    def forward(self):
        offset = None
        if self.shift is not None:
            offset = torch.cat((self.shift, self.shift))
        return self.gain * torch.ones(4), offset
"""
    assert "torch.ones(4, device=self.gain.device), offset" in fixed(program)


def test_a_wrapper_that_runs_any_job_is_not_edited_for_one():
    program = """
class Later:
    def __init__(self, job, *args, **options):
        self.job, self.args, self.options = job, args, options
    def get(self):
        return self.job(*self.args, **self.options)
def load(size, **options):
    return torch.from_numpy(np.ones(size))
def blend(place):
    return torch.ones(2, device=place) * Later(load, 2, device=place).get()
blend(torch.accelerator.current_accelerator())
"""
    assert 'options["device"]' not in fixed(program)


def test_a_model_that_this_path_moves_only_later_names_no_device():
    program = """
del device
def fit(net, pull):
    device = torch.accelerator.current_accelerator()
    net.to(device)
    return pull(net(torch.ones(2, device=device)))
def main(is_quick):
    net = nn.Linear(2, 2)
    if is_quick:
        fit(net, torch.relu)
    else:
        pull = nn.Linear(2, 1)
        fit(net, pull)
main(len(sys.argv) > 1)
"""
    assert "net.parameters()" not in fixed(program)


def test_one_factor_does_not_move_without_the_other():
    program = """
def tilt(angle):
    if not torch.is_tensor(angle):
        angle = torch.tensor(angle)
    return torch.tensor([[1, angle.tan()], [0, 1]], dtype=angle.dtype)
def turn(angle):
    return torch.from_numpy(np.eye(2)) @ tilt(angle)
"""
    assert fixed(program) == program


def test_a_factor_moves_if_its_caller_combines_it_with_the_anchor():
    program = """
def draw(angle: torch.Tensor):
    return angle * 2, torch.ones(2, 2)
def turn(angle):
    if not torch.is_tensor(angle):
        angle = torch.tensor([angle, angle])
    doubled, scale = draw(angle)
    return doubled * scale, scale * torch.from_numpy(np.eye(2))
"""
    assert "torch.ones(2, 2, device=angle.device)" in fixed(program)


def test_a_factor_stays_if_only_one_branch_of_its_caller_combines_it_with_the_anchor():
    program = """
def draw(angle: torch.Tensor):
    return angle * 2, torch.ones(2, 2)
def turn(angle, is_exact):
    if not torch.is_tensor(angle):
        angle = torch.tensor([angle, angle])
    doubled, scale = draw(angle)
    if is_exact:
        return doubled * scale
    return scale * torch.from_numpy(np.eye(2))
"""
    assert "torch.ones(2, 2)" in fixed(program)


def test_the_items_of_what_may_be_an_array_get_no_cpu():
    program = """
scores = torch.rand(3, 4, device=device)
scores = scores.sum(1) if sys.argv[1:] else [row.min() for row in scores.cpu().numpy()]
kept, names = zip(*[(score, name) for name, score in zip("abc", scores)])
print(np.array(kept))
"""
    assert "t.cpu() for" not in fixed(program)


@pytest.mark.parametrize("told", ["ids", "ids[1:]", "ids.float().mean()"])
def test_a_tensor_stays_on_the_host_for_a_branch_that_another_argument_takes(told):
    program = f"""
def show(layer, is_told=True):
    ids = torch.arange(3)
    if is_told:
        print({told}.numpy())
    return layer(ids)
show(nn.Embedding(3, 2).to(device), is_told=False)
"""
    assert "layer(ids.to(" in fixed(program)


def test_a_batch_that_may_be_a_dict_gets_no_to():
    program = """
def gather(samples):
    parts = [{"wave": torch.cat(samples)}]
    for extra in sys.argv[1:]:
        parts.append(torch.tensor(int(extra)))
    return parts[0] if len(parts) == 1 else parts
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = eval("Encoder")()
    def forward(self, batch):
        return self.encoder(batch)
net = Net().to(device)
stream = iter(torch.utils.data.DataLoader(eval("rows"), collate_fn=gather))
batch = next(stream)
net(batch)
"""
    assert "batch.to(" not in fixed(program)


def test_a_cell_that_borrows_moved_weights_wants_its_state_there():
    program = """
layer, cell = nn.GRU(2, 2).to(device), nn.GRUCell(2, 2, bias=False)
cell.weight_hh.data = layer.weight_hh_l0.data
cell.weight_ih.data = layer.weight_ih_l0.data
cell(torch.ones(1, 2, device=device), torch.zeros(1, 2))
"""
    assert "torch.zeros(1, 2, device=device)" in fixed(program)


def test_a_sample_that_may_lack_its_label_still_unpacks_into_tensors():
    program = """
class Rows(torch.utils.data.Dataset):
    def __getitem__(self, index):
        return torch.ones(2) if sys.argv[1:] else (torch.ones(2), torch.ones(1))
net = nn.Linear(2, 1).to(device)
for x, y in torch.utils.data.DataLoader(Rows()):
    y = y.to(device)
    net(x) - y
"""
    assert "x = x.to(device)" in fixed(program)


def test_a_model_that_another_is_built_around_is_no_offloaded_part():
    program = """
class Sampler(nn.Module):
    def __init__(self, energy):
        super().__init__()
        self.energy = energy
    def forward(self, x):
        return self.energy(x)
energy = nn.Linear(2, 2)
sampler = Sampler(energy)
sampler(torch.ones(2, device=device))
energy.to(device)
energy.cpu()
"""
    assert "Sampler(energy).to(device)" in fixed(program)


def scattered(count):
    uses = "".join(f"        x = x * {n} + table\n" for n in range(count))
    start = "def run(x: torch.Tensor):\n    table = torch.ones(2)\n    if x.dim():\n"
    return f"{start}{uses}    return x, table.numpy()\n"


def test_the_copies_of_one_tensor_are_one_fix():
    result = placefix.fix_source(PRELUDE + scattered(3))
    assert len(result.fixed) == 1
    assert result.source.count("table.to(x.device)") == 3


def test_too_many_copies_are_left_as_advice():
    result = placefix.fix_source(PRELUDE + scattered(6))
    assert not result.fixed
    assert "many uses" in result.findings[0].note


def test_no_copy_is_made_for_the_sake_of_its_gradient():
    program = """
import zoo
for layer in zoo.layers():
    mask = layer.weight.data.abs().gt(0).float().to(device)
    layer.weight.grad.data.mul_(mask)
"""
    assert fixed(program) == program


def test_a_model_from_out_of_sight_names_no_device_before_its_move():
    program = """
del device
import zoo
def place(net):
    net.to(torch.accelerator.current_accelerator())
def run():
    net = zoo.load()
    x = torch.ones(2, 2)
    place(net)
    return net(x)
run()
"""
    assert "x = torch.ones(2, 2)\n" in fixed(program)


def test_a_model_that_places_itself_is_not_moved_where_it_is_not_followed():
    program = "count = 0\n" * 1600
    program += """
class Centres(nn.Module):
    def __init__(self):
        super().__init__()
        self.points = nn.Parameter(torch.ones(2).cuda())
    def forward(self, x):
        return x - self.points
def first():
    return second()
def second():
    return third()
def third():
    return Centres()
first()(torch.ones(2).cuda())
"""
    assert fixed(program) == program


@pytest.mark.parametrize(("start", "is_edited"), [("import pytest\n", False), ("", True)])
def test_a_file_that_ends_in_test_is_one_if_it_has_a_runner(start, is_edited):
    code = f"{PRELUDE}{start}def check(x: torch.Tensor):\n    return x + torch.ones(2)\n"
    assert (placefix.fix_source(code, "shapes_test.py").source != code) is is_edited


@pytest.mark.parametrize(
    ("reading", "suffix"),
    [
        ("f'{np.mean(sums):.3f}'", ".cpu()"),
        ("np.mean(sums)", ".cpu()"),
        ("np.array(sums).mean()", ".cpu()"),
        ("nn.Linear(2, 1)(torch.from_numpy(np.array(sums)))", ".cpu()"),
    ],
)
def test_scalars_keep_their_dtype_wherever_it_may_show(reading, suffix):
    program = f"""
sums = []
for row in torch.ones(2, 3, device=device):
    sums.append(row.sum())
print({reading})
"""
    assert f"sums.append(row.sum(){suffix})" in fixed(program)


def test_a_move_does_not_name_a_device_that_its_branch_sets_later():
    program = """
class Trainer:
    def __init__(self, gpus):
        self.gpus, self.writer, self.critic = gpus, nn.Linear(3, 3), nn.Linear(3, 1)
        card = 0
        if self.gpus == 1:
            self.writer.train()
            card = int(sys.argv[2])
            torch.cuda.set_device(card)
            self.critic.cuda(card)
        elif self.gpus > 1:
            self.writer = nn.DataParallel(self.writer.cuda())
            self.critic = nn.DataParallel(self.critic.cuda())
    def score(self, rows):
        if self.gpus > 0:
            rows = rows.cuda()
        return self.critic(self.writer(rows))
Trainer(int(sys.argv[1])).score(torch.ones(2, 3))
"""
    assert fixed(program) == program


def test_a_keyword_for_a_helper_is_not_given_to_map():
    program = """
def jitter(size):
    return torch.empty(size).normal_()
def shake(x: torch.Tensor):
    parts = list(map(jitter, [2, 2]))
    return x + parts[0]
"""
    result = fixed(program)
    assert "map(jitter, [2, 2])" in result
    assert "parts[0].to(x.device)" in result


def test_a_use_that_no_copy_can_serve_is_reported():
    program = """
def jitter(size):
    return torch.empty(size).normal_()
def shake(x: torch.Tensor):
    parts = list(map(jitter, [2, 2]))
    return x + parts[0], torch.cat([x] + parts).tolist()
"""
    [left] = placefix.fix_source(PRELUDE + program).findings
    assert left.rule == "helper-without-device"


def test_a_list_that_is_joined_to_another_still_meets_it():
    program = """
def stacked(x: torch.Tensor, sizes):
    return torch.cat([x] + [torch.ones(size) for size in sizes]).tolist()
"""
    assert "torch.ones(size, device=x.device)" in fixed(program)


def test_an_object_with_functions_like_torchs_names_no_device():
    program = """
def score(algebra, weights):
    size, start = algebra.size(), algebra.mul(weights, weights)
    marks = torch.stack([torch.tensor([1.0, 2.0]) for _ in range(size)])
    return algebra.sum(marks * start, dim=1)
"""
    assert "algebra.device" not in fixed(program)


def test_scalars_stay_tensors_for_another_caller():
    program = """
def cells(grid):
    found = []
    for row in grid:
        found.append(row.sum())
    return found
grid = torch.ones(2, 2, device=device)
print(cells(grid)[0].float())
print(np.mean(cells(grid)))
"""
    result = fixed(program)
    assert "found.append(row.sum())\n" in result
    assert "np.mean([t.cpu() for t in cells(grid)])" in result


@pytest.mark.parametrize("move", ["net.cuda()", "net.to(device)", "zoo.prepare(net)"])
def test_a_base_from_out_of_sight_may_move_the_layers(move):
    program = f"""
import zoo
class Net(zoo.Base):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(2, 1)
    def score(self, rows):
        return self.head(rows)
net = Net()
{move}
net.score(torch.ones(2, device=device))
"""
    assert fixed(program) == program


def test_a_model_is_moved_only_once_its_gpu_is_chosen():
    program = """
net = nn.Linear(2, 1)
torch.cuda.set_device(int(sys.argv[1]))
print(net(torch.ones(2).to(device)))
"""
    assert "[1]))\nnet.to(device)\n" in fixed(program)


def test_a_model_whose_only_layer_has_moved_is_not_on_the_host_in_a_summary():
    program = """
class Learner(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Linear(2, 2)
    def rows(self):
        return self.table.weight * 2
learner = Learner()
learner.table.to(device)
"""
    program += "print(learner.rows() + torch.ones(2, device=device))\n" * 50
    assert fixed(program) == program


def test_a_field_that_only_another_type_has_leaves_a_tensor_its_device():
    program = """
def padded(turn):
    if hasattr(turn, "axis"):
        return turn.axis
    else:
        start = torch.zeros(turn.size(0))
        return torch.cat((start, turn * 2))
"""
    assert "torch.zeros(turn.size(0), device=turn.device)" in fixed(program)
