"""What the steps of `--to cuda` write, and what they leave alone."""

from textwrap import dedent

import pytest
from support.cli import cells_of, create, notebook, placefix
from support.fixtures import describe
from support.xla import migrate

CHOICE = '"cuda" if torch.cuda.is_available() else "cpu"'
DEVICE = f"device = torch.device({CHOICE})"
HEAD = "import torch\nfrom torch import nn\n\n"
MODEL = "model = nn.Linear(2, 2)\n"
TRAIN = """\
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.ones(2)).sum().backward()
optimizer.step()
"""


def port(*parts, target="cuda", **others):
    """The text of `main.py` after a port that a second run leaves alone, and what is left."""
    program = {"main.py": HEAD + "".join(map(dedent, parts))}
    program |= {f"{name}.py": dedent(text) for name, text in others.items()}
    ported, outcome = migrate(program, target)
    assert migrate(ported, target)[0] == ported
    return ported["main.py"], describe(outcome.findings)


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_device_is_chosen_once_after_the_imports():
    text, left = port(MODEL, TRAIN)
    assert text.startswith(f"{HEAD}{DEVICE}\n")
    assert text.count("is_available") == 1
    assert "model = nn.Linear(2, 2).to(device)\n" in text
    assert left == []


@pytest.mark.parametrize(
    ("setting", "device"),
    [
        ('where = torch.device("cpu")\n', "where"),
        ('SETTINGS = {"device": "cpu"}\nseen = torch.ones(1, device=SETTINGS["device"])\n', None),
        (
            "import argparse\nparser = argparse.ArgumentParser()\n"
            'parser.add_argument("--run-on", default="cpu", choices=["cpu", "cuda"])\n'
            "args = parser.parse_args()\n",
            "args.run_on",
        ),
        ('class Settings:\n    device = "cpu"\n', "Settings.device"),
    ],
)
def test_the_scripts_own_setting_chooses_the_device(setting, device):
    text, left = port(setting, MODEL, TRAIN)
    assert text.count(CHOICE) == 1
    assert f"""nn.Linear(2, 2).to({device or 'SETTINGS["device"]'})""" in text
    assert left == []


def test_a_device_line_that_comes_too_late_goes_first():
    text, _ = port(MODEL, f"{DEVICE}\n", TRAIN)
    assert text.count(DEVICE) == 1
    assert text.index(DEVICE) < text.index("nn.Linear(2, 2).to(device)")


def test_a_variable_named_device_that_is_something_else_is_kept():
    text, _ = port('device = "thermometer"\n', MODEL, TRAIN)
    assert "nn.Linear(2, 2).to(DEVICE)" in text


@pytest.mark.parametrize(
    "alteration",
    [
        "model.head = nn.Linear(2, 2)\n",
        'model.add_module("head", nn.Linear(2, 2))\n',
        "model[0].weight = nn.Parameter(torch.eye(2))\n",
        "def reset(layer):\n    layer.scale = nn.PReLU().weight\nmodel.apply(reset)\n",
    ],
)
def test_a_model_is_moved_once_it_has_all_its_weights(alteration):
    text, _ = port("model = nn.Sequential(nn.Linear(2, 2))\n", alteration, TRAIN)
    assert f"{alteration}model.to(device)\noptimizer" in text


def test_layers_with_names_need_their_input_on_the_device():
    layers = 'OrderedDict([("first", nn.Linear(2, 2)), ("second", nn.ReLU())])'
    text, _ = port(f"from collections import OrderedDict\nmodel = nn.Sequential({layers})\n", TRAIN)
    assert "model(torch.ones(2, device=device))" in text


def test_a_function_that_builds_the_optimizer_too_moves_the_model_itself():
    text, _ = port(
        """\
        def plain():
            return nn.Linear(2, 2)
        def trained():
            model = plain()
            torch.optim.SGD(model.parameters(), lr=0.1)
            return model
        trained()(torch.ones(2)).sum().backward()
        """
    )
    assert "model = plain().to(device)" in text
    assert text.count(".to(") == 1


def test_whatever_gives_its_parameters_to_an_optimizer_is_a_model():
    text, _ = port("import zoo\nmodel = getattr(zoo, input())(depth=3)\n", TRAIN)
    assert "(depth=3).to(device)" in text


def test_a_model_that_only_makes_the_data_stays_with_the_data():
    data = "truth = nn.Linear(2, 1)\nlabels = truth(torch.ones(4, 2)).detach().numpy()\n"
    assert data in port(data, MODEL, TRAIN)[0]


def test_a_script_that_only_prepares_data_is_not_touched():
    prepare = f'{HEAD}device = torch.device("cpu")\n'
    prepare += 'torch.save(nn.Conv1d(1, 1, 3)(torch.ones(1, 9)), "a")\n'
    ported, _ = migrate({"main.py": HEAD + MODEL + TRAIN, "prepare.py": prepare}, "cuda")
    assert ported["prepare.py"] == prepare


@pytest.mark.parametrize("target", ["cuda", "xla", "accelerator"])
@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("model.share_memory()\n", "shared between processes"),
        ("torch.ao.quantization.quantize_dynamic(model)\n", "quantized"),
        ('model.to("cpu")\n', "still trains on the CPU"),
    ],
)
def test_training_that_stays_on_the_cpu_is_reported(target, line, reason):
    text, left = port(MODEL, line, TRAIN, target=target)
    assert "device" not in text
    assert any(reason in finding for finding in left)


def test_a_library_that_follows_its_callers_is_neither_changed_nor_reported():
    code = "def step(model, x):\n    model(x).sum().backward()\n"
    assert port(code) == (HEAD + code, [])


def test_a_framework_that_places_the_model_is_left_to_do_so():
    code = "from accelerate import Accelerator\n" + MODEL + "model = Accelerator().prepare(model)\n"
    assert port(code, TRAIN)[0] == HEAD + code + TRAIN


@pytest.mark.usefixtures("in_empty_folder")
def test_a_notebook_gets_its_device_in_the_cell_with_the_imports():
    path = create("a.ipynb", notebook(HEAD.strip(), "import math", MODEL, TRAIN))
    assert placefix("migrate", "--to", "gpu", "--yes").exit_code == 0
    imports, other, model, _ = cells_of(path)
    assert imports.endswith(DEVICE)
    assert (other, model) == ("import math", "model = nn.Linear(2, 2).to(device)\n")


@pytest.mark.usefixtures("in_empty_folder")
def test_a_port_that_leaves_training_on_the_cpu_fails():
    create("a.py", HEAD + MODEL + "model.share_memory()\n" + TRAIN)
    result = placefix("migrate", "--to", "cuda", "--yes")
    assert result.exit_code == 1
    assert "still trains on the CPU" in result.stdout


@pytest.mark.usefixtures("in_empty_folder")
@pytest.mark.parametrize("command", ["check", "fix"])
def test_check_and_fix_name_the_command_until_there_is_a_device(command):
    create("a.py", HEAD + MODEL + TRAIN)
    result = placefix(command)
    assert (result.exit_code, result.stderr.count("placefix migrate --to cuda")) == (0, 1)
    placefix("migrate", "--to", "cuda", "--yes")
    assert "migrate" not in placefix(command).stderr


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch.jit.trace(model, torch.ones(2))", "(model, torch.ones(2, device=device))"),
        ("torch.optim.swa_utils.AveragedModel(model)(torch.ones(2))", "(2, device=device)"),
        ("plt.scatter(*result.expand(2, 2))", "*result.expand(2, 2).cpu()"),
        ("result == torch.ones(4)[np.load(input())]", "[np.load(input())].to(device)"),
        ("x = torch.ones(2); optimizer.step(lambda: model(x).sum())", "ones(2, device=device)"),
        ("model.bias.data = torch.ones(2)", "torch.ones(2, device=device)"),
        ("total = np.zeros(2)\ntotal += result", "total += result.cpu()"),
        ("Scaler().fit([[1]]).transform(result)", "transform(result.cpu())"),
        ("line, = plt.gca().plot([])\nline.set_ydata(result)", "set_ydata(result.cpu())"),
        ('pd.DataFrame({"a": result, "b": torch.ones(2)})', 'result.cpu(), "b": torch.ones(2)}'),
        ('table = pd.read_csv("a.csv")\ntable["b"] = result', "= result.cpu()"),
        ("plt.imshow(make_grid(result))", "make_grid(result).cpu()"),
    ],
)
def test_what_only_a_host_tensor_allows_is_ported(before, after):
    imports = """\
        import matplotlib.pyplot as plt
        import numpy as np
        import pandas as pd
        from sklearn.preprocessing import StandardScaler as Scaler
        from torchvision.utils import make_grid
        """
    text, left = port(imports, MODEL, TRAIN, "result = model.bias.detach()\n", before)
    assert after in text.splitlines()[-1]
    assert left == []


def test_another_file_takes_the_device_from_the_model():
    loop = """\
        import torch
        def fit(model):
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for x, y in torch.utils.data.DataLoader([(torch.ones(2), torch.ones(2))]):
                (model(x) - y).sum().backward()
        """
    program = {"main.py": f"{HEAD}import loop\n{MODEL}loop.fit(model)\n", "loop.py": dedent(loop)}
    text = migrate(program, "cuda")[0]["loop.py"]
    assert "    device = next(model.parameters()).device\n    for x, y" in text
    assert "x, y = x.to(device), y.to(device)" in text
    assert "cuda" not in text


def test_a_slice_that_the_loop_writes_to_stays_a_view_of_the_data():
    code = """\
        data = torch.ones(8, 2)
        for i in range(4):
            rows = data[2 * i : 2 * i + 2]
            rows.mul_(0.5)
            model(rows).sum().backward()
        print(data.numpy())
        """
    assert "rows = data[2 * i : 2 * i + 2]\n" in port(MODEL, TRAIN, code)[0]


def test_results_are_collected_beside_the_models_input():
    code = """\
        class Steps(nn.Module):
            def __init__(self):
                super().__init__()
                self.cell = nn.Linear(2, 2)
            def forward(self, x):
                outputs = torch.zeros(3, 2)
                for t in range(3):
                    outputs[t] = self.cell(x)
                return outputs
        model = Steps()
        """
    text, left = port(code, TRAIN)
    assert "outputs = torch.zeros(3, 2, device=x.device)" in text
    assert left == []


def test_only_the_parts_of_a_batch_that_the_device_needs_are_moved():
    code = """\
        rows = [(torch.ones(2), torch.ones(2), torch.ones(2), "name")]
        for x, _, lengths, _ in torch.utils.data.DataLoader(rows):
            model(x).sum().backward()
            print(lengths.numpy())
        """
    assert "(rows):\n    x = x.to(device)\n    model(x)" in port(MODEL, TRAIN, code)[0]


def test_a_model_that_is_searched_without_gradients_is_moved():
    text, _ = port(MODEL, "for p in model.parameters():\n    p.data += torch.randn(p.shape)\n")
    assert "nn.Linear(2, 2).to(device)" in text
    assert "torch.randn(p.shape, device=device)" in text


def test_a_cache_of_host_data_is_saved_as_it_was_on_xla():
    save = 'torch.save({"mean": torch.ones(2, 2).mean((0, 1)).tolist()}, "cache.pt")\n'
    assert save in port(save, MODEL, TRAIN, target="xla")[0]


def test_training_in_forked_workers_is_left_alone_and_reported():
    code = """\
        import torch.multiprocessing as mp
        def work(shared):
            local = nn.Linear(2, 2)
            local.load_state_dict(shared.state_dict())
            (local(torch.ones(2)) + shared.bias).sum().backward()
        mp.Process(target=work, args=(nn.Linear(2, 2),)).start()
        """
    text, left = port(code)
    assert text == HEAD + dedent(code)
    assert ["forked process" in finding for finding in left] == [True]
