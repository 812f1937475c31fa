"""`verify --against`, and `--verify`, with both runs on the simulated GPU."""

import json
from pathlib import Path

import pytest
from support.cli import create, git, placefix

pytestmark = pytest.mark.usefixtures("forked_runs")

# It sets no seed, and prints a time.
TRAINING = """\
import time
import torch
from torch import nn
device = torch.device("cuda")
model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Dropout(0.1), nn.Linear(4, 4)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(6):
    x = torch.randn(8, 4).to(device)
    loss = (model(x) - x).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print("final", loss.item(), "at", time.perf_counter() % 1)
torch.save(model.state_dict(), "best.pt")
"""
DIFFERENCES = {
    "module": ("nn.Tanh()", "nn.Softsign()", 9, "`Sequential.1` returns other values"),
    "data": ("randn(8, 4)", "rand(8, 4)", 9, "`Sequential.0` is given other values"),
    "loss": ("square()", "abs()", 11, "the loss of step 1 is"),
    "rate": ("lr=0.1", "lr=0.2", 12, "step 1 has a learning rate of 0.2, but 0.1"),
    "update": ("optimizer.zero_grad()", "pass", 5, "`Sequential.3.bias` differs by"),
    "start": ("import nn", "import nn; torch.rand(1)", 5, "starts from other values"),
    "steps": ("range(6)", "range(5)", 12, "takes 5 steps, and the original 6"),
    "printed": ("loss.item()", "2 * loss.item()", 13, "prints `final"),
    "left out": ("SGD(model.", "SGD(model[0].", 5, "no optimizer holds `Sequential.3.weight`"),
    "host": ('"cuda"', '"cpu"', 5, "training runs on the CPU"),
    "crash": ("loss.item()", "loss.value", 13, "fails after 6 steps: AttributeError"),
    "file": ("torch.save(", "print(", 1, "the original writes best.pt, and the port does not"),
    "mismatch": ("- x)", "- x.cpu())", 9, "meets a GPU tensor"),
}
FOR_THE_CPU = """\
import torch
from torch import nn
model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.utils.data.DataLoader(torch.randn(24, 4), 8, shuffle=True):
    loss = (model(x) - torch.randn(4)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.detach().numpy())
"""


def compare(original, port, *options):
    create("../original/main.py", original)
    create("main.py", port)
    return placefix("verify", "--against", "../original", *options, "main.py")


def test_an_equal_port_passes_and_costs_no_file():
    best = create("best.pt", "a week of training" * 20_000)
    port = TRAINING.replace("(8, 4).to(device)", "(8, 4, device=device)")
    done = compare(TRAINING, port)
    assert "Compared 6 losses, 4 weight tensors" in done.stderr
    assert "Tolerances for float32: losses 0.01%" in done.stderr
    assert done.stderr.endswith("agrees with the original in the whole run (6 steps).\n")
    assert (done.exit_code, best.read_text()) == (0, "a week of training" * 20_000)
    assert [path.name for path in Path("../original").iterdir()] == ["main.py"]


@pytest.mark.parametrize(("old", "new", "line", "words"), DIFFERENCES.values(), ids=DIFFERENCES)
def test_the_first_difference_is_named(old, new, line, words):
    done = compare(TRAINING, TRAINING.replace(old, new), "--output-format", "json")
    report = json.loads(done.stdout)
    (finding,) = report["findings"]
    assert words in finding["message"]
    assert (finding["path"], finding["line"]) == ("main.py", line)
    assert (report["verdict"], done.exit_code) == ("failed", 1)


@pytest.mark.parametrize(
    ("original", "words"),
    [
        ("import absent", "the original stopped at ../original/main.py:1: ModuleNotFoundError"),
        ("import torch", "nothing to compare"),
        (TRAINING.replace("import nn", "import nn; torch.manual_seed(time.time_ns())"), "clock"),
    ],
    ids=["broken", "empty", "seeded by the clock"],
)
def test_no_verdict(original, words):
    done = compare(original, original)
    assert words in done.stderr.replace(str(Path.cwd().parent), "..")
    assert done.exit_code == 2


def test_another_script_is_the_original_under_its_own_name():
    create("main.py", TRAINING)
    create("before.py", "import absent")
    done = placefix("verify", "--against", "before.py", "main.py")
    assert "the original stopped at before.py:1" in done.stderr


def test_a_git_revision_is_the_original():
    script = create("main.py", TRAINING)
    git("init", "-q")
    git("add", ".")
    git("-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-qm", "Train")
    script.write_text(TRAINING.replace("range(6)", "range(5)"))
    assert placefix("verify", "--against", "HEAD", "main.py").exit_code == 1
    done = placefix("verify", "--against", "HEAD", "--steps", "3", "main.py")
    assert done.stderr.endswith("in the first 3 steps.\n")
    assert (
        "no such folder or git revision" in placefix("verify", "--against", "v9", "main.py").stderr
    )


def test_a_repair_is_written_only_if_its_run_passes():
    broken = TRAINING.replace("- x)", "- torch.ones(4))")
    script = create("main.py", broken + "import sys\nif sys.argv[1:]: x + eval('torch.ones(4)')\n")
    before = script.read_text()
    done = placefix("fix", "--yes", "--verify", "python main.py 'one more'")
    assert "Nothing was written, because the comparison failed." in done.stderr
    assert (done.exit_code, script.read_text()) == (1, before)
    done = placefix("fix", "--yes", "--verify", "main.py", "--steps", "2")
    assert "Passed: the repair agrees with the original in the first 2 steps." in done.stderr
    assert "torch.ones(4, device=" in script.read_text()
    assert not Path("best.pt").exists()


def test_a_cpu_script_is_run_beside_its_port_to_cuda():
    script = create("main.py", FOR_THE_CPU)
    done = placefix("migrate", "--to", "cuda", "--yes", "--verify", "main.py")
    assert "Passed: the port agrees with the original in the whole run (3 steps)." in done.stderr
    assert "nn.Dropout(0.2)).to(device)" in script.read_text()
    assert done.exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fix", "--steps", "2"], "need --verify"),
        (["fix", "--verify", ""], "takes a script"),
        (["fix", "--verify", "'main.py"], "no closing quotation"),
        (["fix", "--verify", "absent.py"], "absent.py: cannot be read"),
        (["fix", "-", "--verify", "main.py"], "standard input"),
        (["verify", "--against", ".", "main.py"], "the folder of the port itself"),
        (["verify", "--against", "empty", "main.py"], "has no main.py"),
        (["verify", "--on", "xla", "--fix", "main.py"], "cannot be combined"),
    ],
)
def test_wrong_usage(arguments, words):
    create("main.py", TRAINING)
    Path("empty").mkdir()
    done = placefix(*arguments)
    assert words in done.stderr
    assert done.exit_code == 2
