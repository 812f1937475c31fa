import json
from pathlib import Path

import pytest
from support.cli import BROKEN, create, notebook, placefix, repaired

OTHER = BROKEN.replace("pad", "fill")


def write(*arguments):
    return placefix("check", "--write-baseline", "known.json", *arguments)


def check(*arguments, baseline="known.json", output_format="concise"):
    return placefix("check", "--baseline", baseline, "--output-format", output_format, *arguments)


def new_places():
    return [line.split(": ")[0] for line in check().stdout.splitlines()]


def stored():
    return json.loads(Path("known.json").read_text())["findings"]


def test_version_1_is_what_is_written_and_read():
    create("net/a.py")
    assert (write().exit_code, write().stderr) == (0, "Wrote 1 finding to known.json.\n")
    entry = {
        "path": "net/a.py",
        "scope": "pad",
        "rule": "factory-without-device",
        "code": "torch.zeros(3)",
        "line": "filler=torch.zeros(3)",
    }
    assert json.loads(Path("known.json").read_text()) == {
        "placefix-baseline": 1,
        "findings": [entry],
    }
    result = check()
    assert (result.exit_code, result.stdout) == (0, "")
    assert "The baseline hides 1 finding." in result.stderr


@pytest.mark.parametrize(
    "edit",
    [
        ("import torch\n", "'Docs.'\nimport os\nimport torch\n\n\ndef first():\n    pass\n"),
        ("zeros(3)", "zeros(\n        3,  # wide\n    )"),
        ("\n", "\r\n"),
        ("filler", "padding"),
        ("def pad", "def extend"),
    ],
)
def test_an_old_finding_stays_hidden_after(edit):
    create("a.py")
    write()
    create("a.py", BROKEN.replace(*edit))
    assert check().stderr == "No findings in 1 file.\nThe baseline hides 1 finding.\n"


def test_of_equal_findings_the_new_one_is_reported():
    create("a.py")
    write()
    create("a.py", OTHER + BROKEN.replace("    filler", "    x = x + torch.zeros(3)\n    filler"))
    assert new_places() == ["a.py:5:14", "a.py:11:13"]
    assert check().exit_code == 1


def test_a_repaired_finding_does_not_excuse_another():
    create("a.py")
    write()
    create("a.py", repaired(BROKEN) + OTHER)
    assert new_places() == ["a.py:11:14"]
    assert "1 entry of the baseline is no longer found" in check().stderr


def test_cells_may_move():
    create("a.ipynb", notebook(BROKEN))
    write()
    create("a.ipynb", notebook("!ls", OTHER, BROKEN))
    assert new_places() == ["a.ipynb:cell 2:5:14"]


@pytest.mark.parametrize("output_format", ["full", "concise", "github", "json", "sarif"])
def test_every_format_shows_only_what_is_new(output_format):
    create("old.py")
    write()
    create("new.py")
    output = check(output_format=output_format).stdout
    assert "new.py" in output
    assert "old.py" not in output


def test_paths_count_from_the_baseline(monkeypatch):
    create("net/a.py")
    write()
    monkeypatch.chdir("net")
    assert check(baseline="../known.json").exit_code == 0


def test_writing_keeps_what_the_run_did_not_check():
    for name in ("kept", "deleted", "repaired", "unparsable"):
        create(f"{name}.py")
    write()
    Path("deleted.py").unlink()
    create("repaired.py", repaired(BROKEN))
    create("unparsable.py", "def")
    assert write("repaired.py", "unparsable.py").exit_code == 2
    write("--select", "model-not-moved")
    assert [entry["path"] for entry in stored()] == ["kept.py", "unparsable.py"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (BROKEN, "known.json:1: is not a baseline: invalid JSON"),
        ("{\n<<<<<<< HEAD\n", "known.json:2: is not a baseline: it holds a merge conflict"),
        (b"\x80\x81", "cannot be read as JSON"),
        ("[]", "no version number"),
        ('{"placefix-baseline": true}', "no version number"),
        ('{"placefix-baseline": 2}', "of version 2, and this placefix reads 1"),
        ('{"placefix-baseline": 1}', 'no list of "findings"'),
        ('{"placefix-baseline": 1, "findings": [{"path": 1}]}', 'has no text under "path"'),
    ],
)
def test_another_file_is_refused_and_never_overwritten(content, cause):
    path = create("known.json", content)
    before = path.read_bytes()
    for result in (check(), write()):
        assert cause in result.stderr
        assert result.exit_code == 2
    assert path.read_bytes() == before


def test_wrong_usage():
    assert "does not exist; write it with" in check().stderr
    assert "is not a regular file" in check(baseline=".").stderr
    assert "cannot be combined" in check("--write-baseline", "other.json").stderr
    assert "cannot be written" in placefix("check", "--write-baseline", "no/such.json").stderr
