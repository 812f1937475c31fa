"""Where the port must leave a read alone, and what it then reports."""

from textwrap import dedent, indent

import pytest
from support.fixtures import ROOT, on_disk
from support.xla import migrate

from placefix.engine import run
from placefix.migrate.targets import all_targets
from placefix.model.finding import Safety
from placefix.model.settings import Settings
from placefix.source.discover import discover

SET_UP = """\
import math
import sys

import torch

device = torch.device("cuda")
model = torch.nn.Linear(3, 3).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = torch.utils.data.DataLoader(torch.ones(8, 3), batch_size=2)
"""
LOOP = """\
for x in loader:
    out = model(x.to(device))
    loss = out.square().mean()
{before}
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
{after}
"""
CHECK = "if math.isnan(loss.item()):\n    {}"
SAMPLING = (ROOT / "xla/port/sampling.py").read_text()


def loop(before="", after=""):
    return LOOP.format(before=indent(before, "    "), after=indent(after, "    "))


def port(code, **others):
    files = {f"{name}.py": dedent(text) for name, text in others.items()}
    ported, outcome = migrate({"main.py": SET_UP + dedent(code), **files})
    return ported["main.py"], [finding.rule for finding in outcome.findings]


@pytest.mark.parametrize(
    "code",
    [
        loop(CHECK.format("continue")),
        loop(CHECK.format("torch.save(model.state_dict(), 'last.pt')\n    sys.exit(1)")),
        "try:\n"
        + indent(loop(CHECK.format("raise ValueError")), "    ")
        + "finally:\n    torch.save(model.state_dict(), 'last.pt')\n",
    ],
    ids=["skips the update", "saves the weights", "is caught"],
)
def test_check_stays_before_an_update_that_could_be_seen(code):
    ported, left = port(code)
    assert ported.index("sync()") < ported.index("isnan") < ported.index("backward")
    assert "MpDeviceLoader" not in ported
    assert "reads-left" in left


@pytest.mark.parametrize(
    "body",
    [
        "return (out - OFFSET).sum().item()",
        "KEPT.append(out)\n    return out.sum().item()",
        "return (out + torch.rand_like(out)).sum().item()",
        "return out.clamp_(0, 1).sum().item()",
    ],
    ids=["meets the device", "is kept", "draws", "writes"],
)
def test_metric_that_needs_the_device_gets_no_copy(body):
    metrics = f"import torch\n\n\ndef score(out):\n    {body}\n"
    code = "import metrics\nchosen = getattr(metrics, sys.argv[1])\n" + loop(
        "", "print(chosen(out))"
    )
    assert ".cpu()" in port(code, metrics=metrics.replace(body, "return out.sum().item()"))[0]
    assert ".cpu()" not in port(code, metrics=metrics)[0]


def test_items_that_go_back_into_the_model_stay_on_the_device():
    ported, left = port("""
        for row in model(torch.ones(4, 3).to(device)):
            print(row.sum().item(), (row * model.bias).sum().item())
        """)
    assert ".cpu()" not in ported
    assert "slow-operators" in left


def test_parameters_are_not_copied_just_for_a_figure_of_each():
    ported, left = port("for weight in model.parameters():\n    print(weight.norm().item())\n")
    assert ".cpu()" not in ported
    assert left == ["item-reads"]


def test_status_function_that_counts_its_calls_runs_at_every_step():
    status = (
        "def show(text):\n    global calls\n    calls += 1\n    print(calls, text, end='\\r')\n"
    )
    assert "% 10" not in port(f"calls = 0\n{status}" + loop("", "show(loss.item())"))[0]


def test_list_that_a_caller_sees_after_an_interrupt_holds_numbers():
    train = "def train(curve):\n" + indent(loop("", "curve.append(loss.item())"), "    ")
    calling = "seen = []\ntry:\n    train(seen)\nexcept KeyboardInterrupt:\n    print(seen)\n"
    assert "curve.append(loss.item())" in port(train + calling)[0]


def test_examples_of_changing_length_are_reported():
    _, left = port("""
        table = torch.nn.Embedding(99, 3).to(device)
        with torch.no_grad():
            for line in sys.stdin:
                words = torch.tensor([len(word) for word in line.split()]).to(device)
                print(table(words).sum().item())
        """)
    assert "changing-shapes" in left


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (", is_causal=True", ""),
        ("nn.Linear(width, 3 * width)", "lambda x: x.flip(1).repeat(1, 1, 3)"),
        ("x = layer(x)", "x = layer(x) + x.mean(1, keepdim=True)"),
        ("nn.Linear(8, 11)", "nn.Sequential(nn.Softmax(1), nn.Linear(8, 11))"),
    ],
)
def test_padding_for_a_model_that_may_look_ahead_is_an_unsafe_fix(old, new):
    program = {"main.py": SAMPLING.replace(old, new)}
    ported, outcome = migrate(program)
    assert "pad_tokens" not in ported["main.py"]
    assert [f.fix.safety for f in outcome.findings if f.rule == "generation"] == [Safety.UNSAFE]
    with on_disk(program) as folder:
        files = discover([folder]).files
        outcome = run.migrate(files, all_targets()["xla"], Settings(unsafe_fixes=True))
    assert "pad_tokens" in outcome.changes[0].after.text


def test_value_is_not_computed_ahead_of_the_guard_that_protects_it():
    after = (
        "extra = out if len(x) > 1 else None\nif loss.item() > 9 or extra is None:\n    continue\n"
        "if extra.mean().item() > 9:\n    break"
    )
    ported, _ = port(loop("", after))
    assert ported.index("continue") < ported.index("extra.mean()")


def test_moved_read_keeps_its_conversion():
    ported, _ = port(loop("t = loss\na = float(t)\nt *= 2\nassert a < 9"))
    assert ported.index("a = t.detach().clone()") < ported.index("backward")
    assert ported.index("backward") < ported.index("a = float(a)")


def test_function_that_also_meets_a_device_tensor_gets_no_copy():
    ported, _ = port("""
        def distance(a, b):
            return (a - b).sum().item()

        for row in model(torch.ones(4, 3).to(device)):
            print(distance(row, 1.0), distance(row, model.bias))
        """)
    assert ".cpu()" not in ported
