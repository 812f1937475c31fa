import subprocess
import sys

import pytest
from support.cli import BROKEN, create, notebook, placefix, repaired

from placefix.engine.settings import known_rules


def rule_that_fires():
    return placefix("check", "--output-format", "concise").stdout.split(": ")[1]


def test_a_finding_shows_both_places_and_help():
    path = create("a.py")
    result = placefix("check")
    assert result.exit_code == 1
    for part in ("--> a.py:5:14", "5 |     filler = ", "6 |     return torch.cat([x, ", "= help: "):
        assert part in result.stdout
    assert "1 finding in 1 file" in result.stderr
    assert path.read_text() == BROKEN


def test_correct_code_passes():
    create("a.py", repaired(BROKEN))
    result = placefix("check")
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "No findings in 1 file.\n")


def test_each_bad_file_gets_one_line_and_the_others_are_checked():
    create("a.py")
    create("old.py", "import torch\nprint 'a'\n")
    create("zip.py", b"PK\0")
    result = placefix("check", ".", "absent.py")
    assert result.exit_code == 2
    assert "a.py:5:14" in result.stdout
    places = [line.split(": ")[1] for line in result.stderr.splitlines()[:-1]]
    assert places == ["absent.py", "old.py:2", "zip.py:1"]


def test_options_override_the_settings():
    create("pkg/a.py")
    rule = rule_that_fires()
    other = next(name for name in known_rules() if name != rule)
    assert placefix("check", "--ignore", f"{other},{rule}").exit_code == 0
    assert placefix("check", "--select", other).exit_code == 0
    assert placefix("check", "--exclude", "pkg/").exit_code == 0
    create("pyproject.toml", f'[tool.placefix]\nignore = ["{rule}"]')
    assert placefix("check", "pkg/a.py").exit_code == 0
    assert placefix("check", "--select", rule).exit_code == 1


def test_exclude_takes_paths_as_people_type_them(monkeypatch):
    path = create("project/pkg/old/[a].py").absolute()
    create("elsewhere/b.py")
    monkeypatch.chdir("elsewhere")
    assert placefix("check", "../project").exit_code == 1
    for given in ("old/", "../project/pkg/old", str(path)):
        assert placefix("check", "../project", "--exclude", given).exit_code == 0
    monkeypatch.chdir("../project/pkg")
    create("../pyproject.toml", "[tool.placefix]")
    assert placefix("check", "--exclude", "old/[a].py").exit_code == 0
    create("../pyproject.toml", '[tool.placefix]\nexclude = ["./pkg/old"]')
    assert placefix("check").exit_code == 0


def test_a_misspelt_name_gets_a_suggestion():
    rule = next(iter(known_rules()))
    for arguments in (("check", "--select", rule[:-1]), ("rule", rule[:-1])):
        result = placefix(*arguments)
        assert result.exit_code == 2
        assert f"did you mean {rule!r}" in result.stderr
    create("pyproject.toml", "[tool.placefix]\nexlude = []")
    assert "did you mean 'exclude'" in placefix("check").stderr


def test_standard_input_stands_for_the_named_file():
    create("a.py", repaired(BROKEN))
    result = placefix("check", "-", "--stdin-filename", "a.py", stdin=BROKEN)
    assert result.exit_code == 1
    assert "a.py:5:14" in result.stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ("check", "-", "a.py"),
        ("check", "--output-format", "xml"),
        ("check", "--select", ""),
        ("check", "--select", "moves"),
        ("migrate", "a.py"),
        ("migrate", "--to", "tpu"),
        ("migrate", "--to", "xla", "--output", "new", "a.py", "b.py"),
        ("migrate", "--to", "accelerator", "--multi-device"),
    ],
)
def test_wrong_usage_exits_with_2(arguments):
    create("a.py")
    create("b.py")
    result = placefix(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")


def test_check_loads_neither_libcst_nor_torch():
    create("a.py")
    command = [sys.executable, "-X", "importtime", "-m", "placefix", "check"]
    done = subprocess.run(command, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 1
    assert "typer" in loaded
    assert not loaded & {"libcst", "torch", "pygls"}


@pytest.mark.parametrize("command", [["check"], ["fix"], ["migrate", "--to", "xla"]])
def test_a_misspelt_rule_in_an_ignore_comment_is_a_warning(command):
    create("a.py", "x = '# placefix: ignore[a]'\n# placefix: ignore-file[autocast, model-not-move]")
    create("b.ipynb", notebook("!ls", "y = 1  # placefix: ignore[Batch_Not_Moved]"))
    result = placefix(*command)
    unknown = "unknown rule in an ignore comment:"
    assert result.stderr.splitlines()[:-1] == [
        f"warning: a.py:2: {unknown} 'model-not-move'; did you mean 'model-not-moved'?",
        f"warning: b.ipynb:cell 2:1: {unknown} 'Batch_Not_Moved'; did you mean 'batch-not-moved'?",
    ]
    assert result.exit_code == 0


def test_what_was_not_followed_is_counted_and_listed_on_request():
    chain = "".join(f"def f{n}(x):\n    return f{n + 1}(x)\n" for n in range(30))
    create("deep.py", f"import torch\n{chain}f0(torch.ones(2))\n")
    create("train.py", "import torch, zoo\ntorch.optim.SGD(zoo.build().parameters())\n")
    create("test_net.py", "import pytest, torch\n")
    create("user.py", "import torch\nexec(open('settings').read())\n")
    summary = "Not followed: 1 model, 1 call past a limit, 1 string of code, 1 test file"
    result = placefix("check")
    assert result.exit_code == 0
    assert f"{summary} (--show-unseen). `placefix verify`" in result.stderr
    listed = placefix("fix", "--dry-run", "--show-unseen").stderr.splitlines()
    places = [line.partition(": ")[0] for line in listed[-5:-1]]
    assert places == ["deep.py:49:12", "test_net.py:1:1", "train.py:2:17", "user.py:2:1"]
