import os
from pathlib import Path

import pytest
from support.cli import BROKEN, create, git, placefix, repaired


def test_yes_shows_the_diff_and_writes():
    path = create("a.py")
    result = placefix("fix", "--yes")
    assert result.exit_code == 0
    assert "+    filler = torch.zeros(3, device=x.device)\n" in result.stdout
    assert path.read_text() == repaired(BROKEN)
    assert placefix("fix", "--yes").stderr == "Nothing to change in 1 file.\n"


@pytest.mark.parametrize("flags", [(), ("--dry-run",), ("--dry-run", "--yes")])
def test_nothing_is_written_without_consent(flags):
    path = create("a.py")
    result = placefix("fix", *flags, stdin="y\n")
    assert result.exit_code == 1
    assert "+    filler = " in result.stdout
    assert ("--yes" in result.stderr) == (not flags)
    assert path.read_text() == BROKEN


def test_a_read_only_file_is_reported_and_the_others_are_written():
    locked, free = create("a.py"), create("b.py")
    locked.chmod(0o444)
    result = placefix("fix", "--yes")
    assert result.exit_code == 2
    assert "a.py: is read-only" in result.stderr
    assert (locked.read_text(), free.read_text()) == (BROKEN, repaired(BROKEN))


def test_a_link_stays_a_link():
    real = create("real/a.py")
    Path("a.py").symlink_to(real)
    assert placefix("fix", "--yes", "a.py").exit_code == 0
    assert Path("a.py").is_symlink()
    assert real.read_text() == repaired(BROKEN)


SAVED = {
    "plain.py": str.encode,
    "crlf.py": lambda text: text.replace("\n", "\r\n").encode(),
    "cr.py": lambda text: text.replace("\n", "\r").encode(),
    "mixed.py": lambda text: text.replace(":\n", ":\r\n").encode(),
    "unended.py": lambda text: text.rstrip().encode(),
    "bom.py": lambda text: text.replace("\n\n\n", "\n").encode("utf-8-sig"),
    "latin.py": lambda text: ("# coding: latin-1\n" + text + "# é\n").encode("latin-1"),
    "feed.py": lambda text: text.replace("\n\n\n", "\n\f\n# \u2028\n").encode(),
    "a folder/é 张.py": str.encode,
    'odd "\\\t\n.py': str.encode,
}


@pytest.mark.parametrize("in_subfolder_of_repository", [False, True])
def test_git_applies_the_piped_dry_run(in_subfolder_of_repository):
    if in_subfolder_of_repository:
        git("init", "--quiet")
        os.chdir(create("sub/other.txt").parent)
    for name, save in SAVED.items():
        create(name, save(BROKEN))
    git("apply", "--whitespace=nowarn", stdin=placefix("fix", "--dry-run").stdout_bytes)
    for name, save in SAVED.items():
        assert Path(name).read_bytes() == save(repaired(BROKEN)), name


def test_a_patch_for_another_folder_says_where_it_applies():
    path = create("project/pkg/a.py").resolve()
    os.chdir(create("elsewhere/other.txt").parent)
    result = placefix("fix", "--dry-run", "../project")
    assert f"Apply this patch in {path.parents[1]}." in result.stderr
    git("-C", "../project", "apply", stdin=result.stdout_bytes)
    assert path.read_text() == repaired(BROKEN)


def test_standard_input_is_repaired_onto_standard_output():
    path, save = create("a.py"), SAVED["latin.py"]
    result = placefix("fix", "-", "--stdin-filename", "a.py", stdin=save(BROKEN))
    assert (result.exit_code, result.stdout_bytes) == (0, save(repaired(BROKEN)))
    assert path.read_text() == BROKEN


@pytest.mark.parametrize("data", [b"import torch\nx = (", b"\xff\0"])
def test_bad_standard_input_comes_back_unchanged(data):
    result = placefix("fix", "-", stdin=data)
    assert (result.exit_code, result.stdout_bytes) == (2, data)


UNREGISTERED = """\
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [nn.Linear(2, 2)]

    def forward(self, x):
        return self.layers[0](x)


Net().cuda()(torch.ones(2).cuda())
"""


def test_an_unsafe_fix_is_counted_and_waits_for_its_flag():
    path = create("a.py", UNREGISTERED)
    create("pyproject.toml", "[tool.placefix]\nunsafe-fixes = true")
    result = placefix("fix", "--yes", "--no-unsafe-fixes")
    assert (result.exit_code, path.read_text()) == (1, UNREGISTERED)
    assert "1 unsafe fix needs --unsafe-fixes" in result.stderr
    assert placefix("fix", "--yes").exit_code == 0
    assert "nn.ModuleList(" in path.read_text()


def test_an_added_class_does_not_make_the_next_function_look_rewritten():
    example = Path(__file__).parents[2] / "examples" / "train.py"
    create("train.py", example.read_text())
    shown = placefix("fix", "--dry-run").stdout
    assert "\n+class DeviceLoader:\n" in shown
    assert "\n def smooth(x):\n" in shown
