from pathlib import Path

import pytest
from support.cli import cells_of, create, git, notebook, placefix

SCRIPT = """\
import torch

device = torch.device("cuda")
model = torch.nn.Linear(2, 2).to(device)
"""
CUDA_ONLY = "import flash_attn\n"


def migrate(*arguments):
    return placefix("migrate", "--to", "xla", *arguments)


def test_the_run_ends_with_what_was_ported_and_what_was_not():
    path = create("a.py", CUDA_ONLY + SCRIPT)
    result = migrate("--yes")
    assert result.exit_code == 1
    assert "torch_xla.device()" in path.read_text()
    ported, left = result.stdout.partition("Ported:")[2].split("Not ported:")
    assert "1  device-names" in ported
    line = path.read_text().splitlines(keepends=True).index(CUDA_ONLY) + 1
    assert f"--> a.py:{line}:" in left
    assert "= help: " in left


def test_a_piped_dry_run_keeps_the_report_out_of_the_patch():
    path = create("a.py", CUDA_ONLY + SCRIPT)
    result = migrate("--dry-run")
    assert "Not ported" in result.stderr
    assert "ported" not in result.stdout
    git("apply", stdin=result.stdout_bytes)
    assert "torch_xla.device()" in path.read_text()


def test_output_keeps_the_original():
    original = create("cuda/a.py", SCRIPT)
    create("cuda/data.txt", "kept")
    assert migrate("cuda", "--output", "xla").exit_code == 1
    assert not Path("xla").exists()
    assert migrate("cuda", "--output", "xla", "--yes").exit_code == 0
    assert original.read_text() == SCRIPT
    assert "torch_xla.device()" in Path("xla/a.py").read_text()
    assert Path("xla/data.txt").read_text() == "kept"


def test_output_overwrites_nothing():
    create("a.py", SCRIPT)
    taken = create("b.py", "mine")
    result = migrate("a.py", "--output", "b.py", "--yes")
    assert result.exit_code == 2
    assert "b.py: already exists" in result.stderr
    assert taken.read_text() == "mine"


def test_an_import_joins_its_relatives_after_the_installing_cell():
    install = "!pip install torch_xla"
    cells = (install, "%%time\nimport torch", 'x = torch.ones(1, device="cuda")')
    path = create("a.ipynb", notebook(*cells))
    assert migrate("--yes").exit_code == 0
    assert cells_of(path) == [
        install,
        "%%time\nimport torch\nimport torch_xla\n\ndevice = torch_xla.device()",
        "x = torch.ones(1, device=device)",
    ]


@pytest.mark.parametrize("use", ["%timeit cuda.foo()", "%%timeit\ncuda.foo()", "cuda.foo(", ""])
def test_an_import_stays_if_code_that_was_not_read_may_use_it(use):
    choice = 'from torch import cuda\ndevice = "cuda" if cuda.is_available() else "cpu"'
    path = create("a.ipynb", notebook("import torch", choice, "torch.ones(1).to(device)", use))
    migrate("--yes")
    assert "is_available" not in cells_of(path)[1]
    assert ("import cuda" in cells_of(path)[1]) == bool(use)


def test_what_is_left_is_sorted_by_consequence():
    slow = "model = torch.nn.DataParallel(model)\n"
    harmless = 'import os\nos.environ["CUDA_VISIBLE_DEVICES"] = "0"\n'
    wrong = "torch.multiprocessing.Process(target=print).start()\n"
    create("a.py", harmless + SCRIPT + slow + wrong + CUDA_ONLY)
    lines = migrate("--yes").stdout.partition("Not ported:")[2].splitlines()
    assert [line.partition(":")[0] for line in lines if line[:1].isalpha()][:8] == [
        *("Will crash (1)", "cuda-left"),
        *("Changes results (1)", "replicas-left"),
        *("Slow (1)", "one-device"),
        *("For your information (1)", "cuda-left"),
    ]
