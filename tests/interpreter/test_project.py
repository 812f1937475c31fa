import pytest

from placefix.analysis import Analysis
from placefix.interpreter import machine
from placefix.interpreter.python import budget
from placefix.rules import all_rules
from placefix.source.file import SourceFile
from placefix.source.read import read_if_possible

TABLES = "import torch\n\ndef ramp(n):\n    return torch.arange(n)\n"
PLACED = 'import torch\n\ndef ramp(n):\n    return torch.arange(n, device="cuda")\n'
USER = "import torch\n{}\n\ndef shift(x: torch.Tensor):\n    return x + {}(3)\n"


def project_of(folder, texts, named=None):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    files = [SourceFile(folder / name, texts[name]) for name in named or texts]
    return Analysis(files, read=read_if_possible)


def culprits(project, paths=None):
    facts = project.facts(paths)
    found = (finding for rule in all_rules().values() for finding in rule.findings(facts))
    return sorted({(f.at.span.file.path.name, f.at.span.text) for f in found})


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("from pkg.tables import ramp", "ramp"),
        ("from pkg.tables import ramp as r", "r"),
        ("from pkg.tables import *", "ramp"),
        ("from pkg import *", "ramp"),
        ("from pkg import ramp", "ramp"),
        ("from pkg import tables", "tables.ramp"),
        ("import pkg.tables", "pkg.tables.ramp"),
        ("import pkg.tables as t", "t.ramp"),
        ("from .tables import ramp", "ramp"),
        ("from . import tables", "tables.ramp"),
    ],
)
def test_every_spelling_of_an_import_is_followed(tmp_path, statement, name):
    texts = {
        "pkg/__init__.py": "from .tables import *\n",
        "pkg/tables.py": TABLES,
        "pkg/user.py": USER.format(statement, name),
    }
    assert culprits(project_of(tmp_path, texts)) == [("tables.py", "torch.arange(n)")]


def test_a_folder_above_the_project_does_not_hide_its_package(tmp_path):
    texts = dict.fromkeys(["__init__.py", "src/__init__.py"], "")
    texts |= {
        "src/tables.py": TABLES,
        "src/user.py": USER.format("from src.tables import *", "ramp"),
    }
    project = project_of(tmp_path / "src" / "project", texts)
    assert culprits(project) == [("tables.py", "torch.arange(n)")]


def test_a_star_import_of_torch_is_understood(tmp_path):
    text = "from torch import *\n\ndef shift(x: Tensor):\n    return x + arange(len(x))\n"
    assert culprits(project_of(tmp_path, {"a.py": text})) == [("a.py", "arange(len(x))")]


def test_a_module_that_was_not_named_is_still_read(tmp_path):
    texts = {"tables.py": TABLES, "user.py": USER.format("from tables import ramp", "ramp")}
    project = project_of(tmp_path, texts, named=["user.py"])
    assert culprits(project) == [("tables.py", "torch.arange(n)")]


def test_import_cycles_end(tmp_path):
    texts = {
        "a.py": "from b import *\nfrom b import lost\n" + USER.format("", "ramp") + "lost()\n",
        "b.py": "from a import *\nfrom a import lost\n" + TABLES,
    }
    assert culprits(project_of(tmp_path, texts)) == [("b.py", "torch.arange(n)")]


def test_an_update_reaches_the_files_that_depend_on_it_and_no_others(tmp_path):
    texts = {
        "tables.py": TABLES,
        "user.py": USER.format("from tables import ramp", "ramp"),
        "other.py": "import torch\nimport tables\n",
    }
    project = project_of(tmp_path, texts)
    assert culprits(project)
    tables = tmp_path / "tables.py"
    project.update(SourceFile(tables, PLACED))
    assert project.affected_by([tables]) == {tables, tmp_path / "user.py"}
    assert culprits(project) == []


def test_a_broken_file_without_torch_in_a_package_is_still_reported(tmp_path):
    project = project_of(tmp_path, {"pkg/__init__.py": "", "pkg/old.py": "print 'hello'\n"})
    project.placement(project.files)
    assert [problem.path.name for problem in project.problems] == ["old.py"]


def test_a_long_cycle_of_calls_is_analysed_whole(tmp_path):
    link = "def f{}(x: torch.Tensor):\n    return f{}(x + torch.ones({}))\n"
    text = "import torch\n" + "".join(link.format(n, (n + 1) % 500, n) for n in range(500))
    project = project_of(tmp_path, {"cycle.py": text})
    assert len(culprits(project)) == 500
    assert project.problems == []


def test_a_failure_of_the_analysis_costs_only_that_file(tmp_path, monkeypatch):
    summarise = machine.summarise

    def fail_on_one(function, start):
        if function.module.path.name == "odd.py":
            raise KeyError("surprise")
        summarise(function, start)

    monkeypatch.setattr(machine, "summarise", fail_on_one)
    project = project_of(tmp_path, {"odd.py": TABLES, "user.py": USER.format(TABLES, "ramp")})
    assert culprits(project) == [("user.py", "torch.arange(n)")]
    [problem] = project.problems
    assert problem.path.name == "odd.py"
    assert "KeyError('surprise')" in str(problem)


def test_a_file_over_its_budget_is_named_and_the_others_are_analysed(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "MOST_STEPS", 50)
    short = USER.format("", "torch.arange")
    project = project_of(tmp_path, {"long.py": short + "n = 1\n" * 50, "short.py": short})
    assert culprits(project) == [("short.py", "torch.arange(3)")]
    assert [(problem.path.name, problem.cause) for problem in project.problems] == [
        ("long.py", "not analysed: it takes more than 50 steps to follow")
    ]


@pytest.mark.parametrize(
    ("listing", "is_offered"),
    [
        ('__all__ = [\n    "ramp",\n]\n', True),
        ('__all__ = ["other"]\n', False),
        ('__all__ = ["other"]  # `__all__` is short\n', False),
        ('"""\n__all__ = ["other"]\n"""\n', True),
        ('__all__ = ["other"]\n__all__ += ["ramp"]\n', True),
        ('__all__ = ["other"] + ["ramp"]\n', True),
        ("__all__ = [ramp.__name__]\n", True),
    ],
)
def test_a_star_import_takes_what_the_module_lists(tmp_path, listing, is_offered):
    texts = {"tables.py": TABLES + listing, "user.py": USER.format("from tables import *", "ramp")}
    assert bool(culprits(project_of(tmp_path, texts))) == is_offered


def test_a_repository_that_is_a_package_is_still_where_its_imports_start(tmp_path):
    texts = dict.fromkeys(["repo/__init__.py", "repo/net/__init__.py"], "")
    texts["repo/net/tables.py"] = TABLES
    texts["repo/net/user.py"] = USER.format("from net.tables import ramp", "ramp")
    assert culprits(project_of(tmp_path, texts))


def test_a_module_of_a_package_that_parses_options_is_a_program(tmp_path):
    script = """import argparse, torch
options = argparse.ArgumentParser().parse_args()
from pkg.steps import Stepper
Stepper(torch.nn.Linear(3, 1)).step()
"""
    steps = """import torch
class Stepper:
    def __init__(self, model):
        self.model = model
    def step(self):
        return self.model(torch.ones(3).cuda())
"""
    project = project_of(
        tmp_path, {"pkg/__init__.py": "", "pkg/run.py": script, "pkg/steps.py": steps}
    )
    assert culprits(project) == [("run.py", "torch.nn.Linear(3, 1)")]


def test_a_repository_that_is_a_package_also_imports_by_one_word(tmp_path):
    texts = dict.fromkeys(["repo/__init__.py", "repo/net/__init__.py", "repo/job/__init__.py"], "")
    texts["repo/net/tables.py"] = TABLES
    texts["repo/job/user.py"] = USER.format("from net import tables", "tables.ramp")
    assert culprits(project_of(tmp_path, texts))


def test_a_module_of_a_package_that_only_calls_things_is_a_program(tmp_path):
    texts = {
        "rl/__init__.py": "",
        "rl/agent.py": "import torch\ndef build(): return torch.nn.Linear(2, 1)\n"
        "def act(net): return net(torch.ones(2).cuda())\n",
        "rl/play.py": "from .agent import act, build\nact(build())\n",
    }
    assert culprits(project_of(tmp_path, texts)) == [("agent.py", "torch.nn.Linear(2, 1)")]
