from pathlib import Path

import pytest
from support.toy import Trees, project_of, renaming, rule_for, run, texts

from placefix.analysis import Analysis
from placefix.model.changes import AddImport, AddKeyword, Append, InsertStatement, Replace
from placefix.model.finding import Safety
from placefix.placement.causes import Cause
from placefix.source.file import SourceFile
from placefix.source.notebook import Notebook

HERE = Path("/project")


def test_one_run_repairs_a_chain_and_redoes_only_changed_files():
    project = project_of(HERE, one="a\n", two="manual\n")
    visits = []
    rules = [
        renaming("a", "b"),
        renaming("b", "c"),
        rule_for("manual", lambda *at: visits.append(at) or []),
    ]
    outcome = run(project, rules)
    assert texts(outcome) == {"one": "c\n"}
    assert outcome.fixed_by_rule == {"toy": 2}
    assert [finding.message for finding in outcome.findings] == ["found manual"]
    assert len(visits) == 1


def test_a_file_too_deep_for_a_rule_holds_up_no_other():
    def changes(file, node):
        return changes(file, node) if file.path.stem == "deep" else [Replace(file, node, "b")]

    outcome = run(project_of(HERE, one="a\n", deep="a\n", two="a\n"), [rule_for("a", changes)])
    assert texts(outcome) == {"one": "b\n", "two": "b\n"}
    assert [problem.path.stem for problem in outcome.problems] == ["deep"]


def test_duplicate_findings_and_equal_changes_count_once():
    def changes(file, node):
        return [Replace(file, node, "os.sep"), AddImport(file, "os")]

    rule = rule_for("sep", changes)
    outcome = run(project_of(HERE, one="sep, sep\n"), [rule, rule])
    assert texts(outcome) == {"one": "import os\n\nos.sep, os.sep\n"}
    assert len(outcome.fixed) == 2


def test_a_conflicting_fix_waits_for_fresh_facts():
    keyword = rule_for("f()", lambda file, node: [AddKeyword(file, node, "device", "d")], "a")
    move = rule_for("f()", lambda file, node: [Append(file, node, ".to(d)")], "b")
    assert texts(run(project_of(HERE, one="f()\n"), [keyword, move])) == {"one": "f(device=d)\n"}


def test_a_fix_inside_replaced_code_follows_a_round_later():
    rules = [renaming("f(a)", "g(a)"), renaming("a", "b")]
    assert texts(run(project_of(HERE, one="f(a)\n"), rules)) == {"one": "g(b)\n"}


def test_unsafe_fixes_need_asking_for():
    rules = [renaming("a", "b", safety=Safety.UNSAFE)]
    outcome = run(project_of(HERE, one="a\n"), rules)
    assert outcome.changes == ()
    assert [finding.safety for finding in outcome.findings] == [Safety.UNSAFE]
    assert texts(run(project_of(HERE, one="a\n"), rules, unsafe=True)) == {"one": "b\n"}


@pytest.mark.parametrize(
    ("code", "reason"), [("f(k=1, k=2)", "would not compile"), ("bad", "would change nothing")]
)
def test_a_bad_fix_is_dropped_alone(code, reason):
    outcome = run(project_of(HERE, one="a, bad, a\n"), [renaming("a", "b"), renaming("bad", code)])
    assert texts(outcome) == {"one": "b, bad, b\n"}
    [left] = outcome.findings
    assert left.safety is Safety.MANUAL
    assert reason in left.note


def reaching_into(project, name, code):
    def changes(file, node):
        other = project.files[HERE / name]
        return [
            Replace(file, node, "b"),
            InsertStatement(other, other.parse().body[0], "after", code),
        ]

    return rule_for("a", changes)


@pytest.mark.parametrize("names", [("one", "two"), ("two", "one")])
def test_a_fix_applies_to_all_its_files_or_to_none(names):
    project = project_of(HERE, **dict(zip(names, ["a\n", "x\n"], strict=True)))
    assert not run(project, [reaching_into(project, f"{names[1]}.py", "return")]).changes
    outcome = run(project, [reaching_into(project, f"{names[1]}.py", "y")])
    assert texts(outcome) == dict(zip(names, ["b\n", "x\ny\n"], strict=True))
    assert frozenset(project.files) in outcome.tied


def test_a_fix_that_needs_another_file_says_so():
    project = project_of(HERE, one="a\n", two="x\n")
    outcome = run(project, [reaching_into(project, "two.py", "y")], named=["one"])
    assert not outcome.changes
    assert "two.py" in outcome.findings[0].note


def test_a_fix_that_never_ends_is_taken_back():
    endless = rule_for("x", lambda file, node: [Append(file, node, ".t()")], "endless")
    outcome = run(project_of(HERE, one="a, x\n"), [endless, renaming("a", "b")])
    assert texts(outcome) == {"one": "b, x\n"}
    assert [finding.rule for finding in outcome.findings] == ["endless"]


def test_stages_run_in_order_and_reports_see_the_result():
    stages = [renaming("a", "b")], [renaming("a", "never"), renaming("b", "longer")]
    outcome = run(project_of(HERE, one="a, x\n"), *stages, reports=[renaming("x", "never")])
    assert texts(outcome) == {"one": "longer, x\n"}
    assert outcome.findings[0].at.span.start == len("longer, ")


def test_an_earlier_stage_gets_the_work_that_a_later_one_makes():
    outcome = run(project_of(HERE, one="a\n"), [renaming("b", "c")], [renaming("a", "b")])
    assert texts(outcome) == {"one": "c\n"}


def test_top_level_await_is_no_error():
    assert texts(run(project_of(HERE, one="await a\n"), [renaming("a", "b")])) == {
        "one": "await b\n"
    }


@pytest.mark.parametrize(
    ("line", "silenced"),
    [
        ("a  # placefix: ignore", True),
        ("a  # noqa  #placefix:ignore[other, toy] because", True),
        ("a  # placefix: ignore[other]", False),
        ("a  # placefix: ignored", False),
        ("a, '# placefix: ignore'", False),
        ("# placefix: ignore\na", False),
        ("a\n# placefix: ignore-file", True),
        ("# placefix: ignore-file[other]\na", False),
        ("'\u2028\f'\ra  # placefix: ignore", True),
    ],
)
def test_suppression(line, silenced):
    outcome = run(project_of(HERE, one=line + "\n"), [renaming("a", "b")])
    assert (not outcome.changes, outcome.findings) == (silenced, ())


def test_no_fix_edits_an_ignored_line():
    rule = rule_for("a", lambda file, _: [Replace(file, file.parse().body[1].value, "y")])
    outcome = run(project_of(HERE, one="a\nx  # placefix: ignore\n"), [rule])
    assert not outcome.changes
    assert "ignored" in outcome.findings[0].note


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import unused\nimport old\nold.f\n", "import unused\nnew\n"),
        ("from m import kept, old\nold.f, kept\n", "from m import kept\nnew, kept\n"),
        ("def g():\n    import old\n    old.f\n", "def g():\n    new\n"),
    ],
)
def test_imports_that_we_orphan_go(before, after):
    assert texts(run(project_of(HERE, one=before), [renaming("old.f", "new")])) == {"one": after}


@pytest.mark.parametrize(
    ("name", "text", "other"),
    [
        ("one", "import old\nold.g\n", ""),
        ("one", "import old  # noqa: F401\n", ""),
        ("one", "import old\n__all__ = ['old']\n", ""),
        ("one", "import old\nx: 'old.T'\n", ""),
        ("one", "try:\n    import old\nexcept ImportError:\n    exit()\n", ""),
        ("one", "import old\n", "from one import (\n  a,\n  old,\n)\n"),
        ("one", "import old\n", "from one import *\nold.g\n"),
        ("__init__", "import old\n", ""),
    ],
)
def test_imports_that_may_still_matter_stay(name, text, other):
    project = project_of(HERE, **{name: text + "old.f\n", "other": other})
    assert texts(run(project, [renaming("old.f", "new")])) == {name: text + "new\n"}


def test_a_notebook_gets_its_import_after_the_installs():
    rule = rule_for(
        "sep", lambda file, node: [Replace(file, node, "os.sep"), AddImport(file, "os")]
    )
    notebook = Notebook.from_cells(HERE / "n.ipynb", ["!pip install x", None, "%%time\nsep"])
    [change] = run(Trees([notebook]), [rule]).changes
    assert change.after.cell_sources() == {1: "!pip install x", 3: "%%time\nimport os\n\nos.sep"}


def test_only_the_first_few_calls_that_go_wrong_alike_are_planned_for(tmp_path):
    calls = "shift(torch.ones(2).cuda())\n" * 30
    text = f"import torch\ndef shift(x):\n    return x + torch.ones(2)\n{calls}"
    file = SourceFile(tmp_path / "main.py", text)
    facts = Analysis([file], read=lambda path: None).placement([file.path])
    assert len(facts.mismatches) == 30
    assert 1 < len([*facts.caused_by(Cause.FACTORY)]) < 10
