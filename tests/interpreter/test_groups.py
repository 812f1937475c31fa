"""Models that one value stands for, of which a program moves all, or only some."""

import pytest
from support.reveal import PRELUDE

import placefix

NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(2, 2)
    def forward(self, x):
        return self.body(x)
class Agent:
    def __init__(self):
        self.net = Net()
    def start(self):
        self.net.cuda()
"""
BY_NAME = {
    "comprehension": 'nets = {name: Net() for name in ("a", "b")}',
    "display": 'nets = {"a": Net(), "b": Net()}',
    "named": 'a, b = Net(), Net()\nnets = {"a": a, "b": b}',
    "loop": 'nets = {}\nfor name in ("a", "b"):\n    nets[name] = Net()',
    "while": 'nets, left = {}, ["a", "b"]\nwhile left:\n    nets[left.pop()] = Net()',
    "ModuleDict": 'nets = nn.ModuleDict({name: Net() for name in "ab"})',
}
IN_ORDER = {
    "comprehension": "nets = [Net() for _ in range(2)]",
    "display": "nets = [Net(), Net()]",
    "appended": "nets = []\nnets.append(Net())\nnets.append(Net())",
    "loop": "nets = []\nfor _ in range(2):\n    nets.append(Net())",
}


def fixed(*lines):
    """The lines that `fix` changes."""
    source = PRELUDE + NET + "\n".join(lines) + "\n"
    result = placefix.fix_source(source).source
    return [line.strip() for line in result.splitlines() if line not in source.splitlines()]


def moves_the_input(*lines):
    return any("ones(3, 2, device=" in line for line in fixed(*lines))


@pytest.mark.parametrize("built", BY_NAME.values(), ids=BY_NAME)
@pytest.mark.parametrize(
    "move",
    [
        'nets["a"].cuda()',
        'for key in ["a"]:\n    nets[key].cuda()',
        "nets[sys.argv[1]].cuda()",
        'first, second = nets["a"], nets["b"]\nfirst.cuda()',
        'for key, net in nets.items():\n    if key != "b":\n        net.cuda()',
        'for key in nets:\n    if key == "b":\n        continue\n    nets[key].cuda()',
        '[net.cuda() for key, net in nets.items() if key != "b"]',
        "next(iter(nets.values())).cuda()",
        'def place(key):\n    nets[key].cuda()\nplace("a")',
    ],
)
def test_the_inputs_of_a_model_that_a_move_by_name_leaves_out_stay(built, move):
    assert fixed(built, move, 'nets["b"](torch.ones(3, 2))') == []


@pytest.mark.parametrize("built", IN_ORDER.values(), ids=IN_ORDER)
@pytest.mark.parametrize(
    "move",
    [
        "nets[0].cuda()",
        "for net in nets[:1]:\n    net.cuda()",
        "for net in list(nets[:-1]):\n    net.cuda()",
        "for i in range(len(nets) - 1):\n    nets[i].cuda()",
        "for i, net in enumerate(nets):\n    if i < 1:\n        net.cuda()",
        "some = [net for i, net in enumerate(nets) if i < 1]\nfor net in some:\n    net.cuda()",
        "import itertools\nfor net in itertools.islice(nets, 1):\n    net.cuda()",
        "student, teacher = nets\nstudent.cuda()",
        "nets.pop(0).cuda()",
    ],
)
def test_the_inputs_of_a_model_that_a_move_by_position_leaves_out_stay(built, move):
    assert fixed(built, move, "nets[-1](torch.ones(3, 2))") == []


@pytest.mark.parametrize(
    "program",
    [
        "student, teacher = [Net() for _ in range(2)]\nstudent.cuda()\nteacher(torch.ones(3, 2))",
        "a, b = Net(), Net()\nnets = [a, b]\nnets[len(sys.argv)].cuda()\nb(torch.ones(3, 2))",
        "team = [Agent() for _ in range(2)]\nteam[0].start()\nteam[1].net(torch.ones(3, 2))",
        """
nets = []
for i in range(2):
    net = Net()
    if i < 1:
        net.cuda()
    nets.append(net)
nets[1](torch.ones(3, 2))""",
        """
for seed in range(2):
    nets = {"a": Net(), "b": Net()}
    for key in ["a"]:
        nets[key].cuda()
    nets["b"](torch.ones(3, 2))""",
        "nets = [Net() if i else Net().cuda() for i in range(2)]\nnets[1](torch.ones(3, 2))",
    ],
)
def test_other_ways_to_leave_one_out(program):
    assert fixed(program) == []


@pytest.mark.parametrize(
    "back",
    [
        "for layer in net.children():\n    layer.cpu()",
        'for name, layer in net.named_modules():\n    layer = layer.to("cpu")',
        "getattr(net, sys.argv[1]).cpu()",
        'net.get_submodule("body").cpu()',
        "net.apply(lambda layer: layer.cpu())",
        "for weight in net.parameters():\n    weight.data = weight.data.cpu()",
    ],
)
def test_the_inputs_of_a_model_whose_parts_went_back_to_the_host_stay(back):
    assert fixed("net = Net().cuda()", back, "net(torch.ones(3, 2))") == []


@pytest.mark.parametrize("built", BY_NAME.values(), ids=BY_NAME)
@pytest.mark.parametrize(
    "move",
    [
        "for net in nets.values():\n    net.cuda()",
        "for key in nets:\n    nets[key].cuda()",
        "for key in list(nets.keys()):\n    nets[key].cuda()",
    ],
)
def test_a_move_of_each_by_name_is_a_move_of_all(built, move):
    assert moves_the_input(built, move, 'nets["b"](torch.ones(3, 2))')


@pytest.mark.parametrize("built", IN_ORDER.values(), ids=IN_ORDER)
@pytest.mark.parametrize(
    "move",
    [
        "nets[0].train()\nfor net in nets:\n    net.cuda()",
        "for i in range(len(nets)):\n    nets[i].cuda()",
        "nets = [net.cuda() for net in nets]",
        "for net in nets:\n    if torch.cuda.is_available():\n        net.cuda()",
    ],
)
def test_a_move_of_each_by_position_is_a_move_of_all(built, move):
    assert moves_the_input(built, move, "nets[-1](torch.ones(3, 2))")


@pytest.mark.parametrize(
    "program",
    [
        """
nets = [Net() for _ in range(len(sys.argv))]
for i in range(len(sys.argv)):
    nets[i].cuda()
nets[0](torch.ones(3, 2))""",
        """
nets = []
for _ in range(2):
    nets.append(Net())
    nets[-1].cuda()
nets[0](torch.ones(3, 2))""",
        """
nets = {"a": Net(), "b": Net()}
for key in ("a", "b"):
    nets[key].cuda()
nets["b"](torch.ones(3, 2))""",
        """
nets = [Net() for _ in range(9)]
for client in np.random.choice(9, 3):
    nets[client].cuda()
    nets[client](torch.ones(3, 2))""",
        """
nets = [Net() for _ in range(2)]
if sys.argv:
    for net in nets:
        net.cuda()
    nets[0](torch.ones(3, 2))""",
        'net = {"a": Net(), "b": Net()}[sys.argv[1]].cuda()\nnet(torch.ones(3, 2))',
    ],
)
def test_the_inputs_of_the_one_that_was_moved_follow_it(program):
    assert moves_the_input(program)
