"""`verify --on xla`, on torch_xla's CPU runtime."""

import json

import pytest
from support.cli import create, placefix

pytestmark = pytest.mark.usefixtures("forked_runs")

ORIGINAL = """\
import torch
from torch import nn
device = torch.device("cuda")
model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.2), nn.Linear(4, 4))
model[2].weight = model[0].weight
model.to(device)
model[2].weight = model[0].weight  # again
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
data = torch.randn(80, 4)
for step in range(10):
    x = data[8 * step : 8 * step + 8].to(device)
    loss = (model(x) - torch.randn_like(x)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    pass
    print(step, loss.item())
"""
PORT = (
    ORIGINAL.replace("import torch\n", "import torch, torch_xla, torch_xla.core.xla_model as xm\n")
    .replace('torch.device("cuda")', "torch_xla.device()")
    .replace("pass", "torch_xla.sync()")
)
FAULTS = {
    "untied": (
        "model[2].weight = model[0].weight  # again",
        "",
        6,
        "one parameter before the move",
    ),
    "stale optimizer": ("randn(80, 4)", "randn(80, 4); model.cpu().to(device)", 6, "no optimizer"),
    "no change": ("lr=0.1", "lr=0", 15, "no parameter changes in 10 steps"),
    "no sync": ("torch_xla.sync()", "pass", 15, "steps pass without a sync"),
    "constant": ("randn(80, 4)", "randn(80, 4).to(device)", 11, "indexing gets the constant"),
    "shape": ("8 * step : 8 * step + 8", ": step + 1", 11, "`to` gets the shape"),
    "crash": ("loss.item()", "x.numpy()", 17, "fails after 1 step: TypeError"),
    "closure": ("print(step, loss.item())", "xm.add_step_closure(print, (1,))", 17, "never runs"),
}


def on_xla(program, *options):
    create("main.py", program)
    done = placefix("verify", "--on", "xla", "--output-format", "json", *options, "main.py")
    return json.loads(done.stdout), done.exit_code


def test_reads_and_fallbacks_are_only_listed():
    report, code = on_xla(PORT.replace("loss.item()", "x.median().item()"))
    listed = {(one["at"], one["cause"], one["times"]) for one in report["port"]["lines"]}
    assert listed == {
        ("main.py:16", "sync", 10),
        *(("main.py:17", c, 10) for c in ("read", "fallback")),
    }
    last = report["port"]["steps"][-1]
    assert (last["compiles"], last["executions"], last["reads"], last["fallbacks"]) == (0, 1, 1, 1)
    assert code == 0


@pytest.mark.parametrize(("old", "new", "line", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named_without_an_original(old, new, line, words):
    report, code = on_xla(PORT.replace(old, new))
    assert [one["line"] for one in report["findings"] if words in one["message"]] == [line], report
    assert code == 1


@pytest.mark.parametrize(
    ("old", "new", "precision"),
    [
        ("", "", "float32"),
        ("torch.randn_like(x)", "torch.randn(8, 4).to(device)", "float32"),
        ("    loss =", "    with torch.autocast('xla', torch.bfloat16):\n      loss =", "bfloat16"),
    ],
    ids=["device randomness", "a draw moved to the host", "mixed precision"],
)
def test_a_good_port_passes(old, new, precision):
    create("../original/main.py", ORIGINAL)
    report, code = on_xla(PORT.replace(old, new), "--against", "../original")
    assert (report["findings"], report["tolerances"]["precision"], code) == ([], precision, 0)
    assert len(report["original"]["steps"]) == len(report["port"]["steps"]) == 10


def test_the_running_variance_of_xla_is_allowed_for():
    original, port = (text.replace("Dropout(0.2)", "BatchNorm1d(4)") for text in (ORIGINAL, PORT))
    create("../original/main.py", original)
    report, code = on_xla(port, "--against", "../original")
    assert "biased variance" in report["notes"][-1]
    assert code == 0


def test_a_wrong_gradient_is_traced_to_its_layer():
    """torch_xla's ELU has one."""
    original, port = (text.replace("Dropout(0.2)", "ELU()") for text in (ORIGINAL, PORT))
    create("../original/main.py", original)
    report, code = on_xla(port, "--against", "../original")
    assert "after step 1" in report["findings"][0]["message"]
    assert code == 1


def test_migrate_runs_its_port_before_it_writes():
    script = create("main.py", ORIGINAL)
    done = placefix("migrate", "--to", "xla", "--yes", "--verify", "main.py")
    assert "Passed: the port agrees with the original in the whole run (10 steps)." in done.stderr
    assert "torch_xla" in script.read_text()
