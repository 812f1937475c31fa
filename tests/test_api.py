import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.cli import notebook

import placefix

BROKEN = "import torch\n\ndef shift(x: torch.Tensor):\n    return x + torch.ones(3)\n"
FIXED = BROKEN.replace("(3)", "(3, device=x.device)")


def test_the_example_in_the_docs_runs():
    page = Path(__file__).parents[1] / "docs" / "api.md"
    [example] = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    exec(example, {})


def test_a_finding_has_both_places():
    [finding] = placefix.check_source(BROKEN, "model.py").findings
    at = finding.location
    assert (at.path.name, at.line, at.column, at.end_column) == ("model.py", 4, 16, 29)
    assert finding.related.line == 4
    assert finding.safety == "safe"
    assert placefix.fix_source(BROKEN, ignore=[finding.rule]).source == BROKEN


def test_bad_code_is_a_problem_and_comes_back_unchanged():
    result = placefix.fix_source("x = 1\ndef (")
    assert (result.source, result.problems[0].line) == ("x = 1\ndef (", 2)


def test_text_as_read_from_a_notebook_or_with_a_byte_order_mark():
    assert placefix.fix_source("\ufeff" + BROKEN).source == "\ufeff" + FIXED
    assert placefix.fix_source(notebook("!ls", BROKEN), "a.ipynb").source == notebook("!ls", FIXED)
    assert "not a notebook" in placefix.check_source("{", "a.ipynb").problems[0].cause


def test_an_unknown_rule_is_an_error():
    with pytest.raises(placefix.SettingsError, match="did you mean"):
        placefix.check_source(BROKEN, select=["nope"])


def test_paths_are_written_only_on_request(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.placefix]\nexclude = ["b.py"]\n')
    a, b = tmp_path / "a.py", tmp_path / "b.py"
    a.write_text(BROKEN)
    b.write_text(BROKEN)
    assert placefix.fix_paths(tmp_path).changed == {a: FIXED}
    assert len(placefix.check_paths(str(a)).findings) == 1
    placefix.fix_paths(tmp_path, write=True)
    assert (a.read_text(), b.read_text()) == (FIXED, BROKEN)


def test_the_api_loads_late_and_a_check_needs_no_libcst():
    program = (
        "import sys, placefix\n"
        "assert 'placefix.engine' not in sys.modules\n"
        f"assert placefix.check_source({BROKEN!r}).findings\n"
        "assert not {'libcst', 'torch'} & set(sys.modules)\n"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_misspelt_rule_in_an_ignore_comment_is_a_warning():
    result = placefix.check_source("\nx = 1  # placefix: ignore[model-not-move]\n")
    (warning,) = result.warnings
    assert (warning.line, result.problems) == (2, ())
    assert warning.cause.endswith("did you mean 'model-not-moved'?")
