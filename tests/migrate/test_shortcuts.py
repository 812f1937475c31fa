"""What spares a port time or memory changes none of its answers."""

import ast
import weakref

import pytest
from support.fixtures import cases, describe, on_disk
from support.xla import migrate

from placefix.analysis import Analysis
from placefix.engine import garbage, porting
from placefix.semantic.lines import nodes_near
from placefix.semantic.modules import SourceModule
from placefix.semantic.scopes import bindings, variable_of
from placefix.source.discover import discover
from placefix.source.file import SourceFile
from placefix.source.read import read_if_possible
from placefix.training.cuda_code import library_names
from placefix.training.program import Program

CHOICES = """\
import torch
from torch.cuda import synchronize as wait
def f(x, flag, build=torch.ones):
    (torch.zeros if flag else torch.ones)(3)
    alias = torch.cuda
    if flag:
        alias = x
    alias.synchronize()
    y: torch.cuda.FloatTensor = build(3)
    wait()
f(1, True)
f(1, False, torch.rand)
"""
PROGRAMS = [
    pytest.param({"main.py": CHOICES}, id="choices"),
    *(pytest.param(case.program, id=str(case)) for case in cases("accelerator/port/*")),
]


def analysis_of(folder):
    return Analysis(discover([folder]).files, read=read_if_possible)


@pytest.mark.parametrize("files", PROGRAMS)
def test_likely_names_miss_nothing(files):
    with on_disk(files) as folder:
        for program in analysis_of(folder).facts().programs:
            calls = [call for call in program.every(ast.Call) if program.called(call)]
            assert program.calls_where(bool) == calls
            assert list(library_names(program, bool)) == [
                (node, program.name_of(node))
                for node in (*program.every(ast.Attribute), *program.every(ast.Name))
                if program.name_of(node) and type(program.parent[node]) is not ast.Attribute
            ]


def test_an_edit_keeps_the_scopes_of_other_files_but_not_what_their_names_mean():
    files = {"main.py": "from tools import wait\nwait()\n", "tools.py": "from time import wait\n"}

    def asked(analysis):
        (program,) = analysis.facts().programs
        (call,) = program.every(ast.Call)
        return bindings(program, variable_of(program, call.func)), program.called(call)

    with on_disk(files) as folder:
        analysis = analysis_of(folder)
        bound, name = asked(analysis)
        tools = next(file for file in analysis.files.values() if file.path.stem == "tools")
        analysis.update(tools.with_text("from torch.cuda import synchronize as wait\n"))
        bound_after, name_after = asked(analysis)
    assert bound_after is bound
    assert (name, name_after) == ("time.wait", "torch.cuda.synchronize")


def test_a_word_is_found_however_it_is_laid_out_but_not_inside_another(tmp_path):
    text = "a.type()\nb . type ()\n(c.\ntype)()\nd.dtype\ne.type_as()\nf.is_cuda\n"
    source = SourceModule(SourceFile(tmp_path, text), ast.parse(text))
    near = (node for _, node in nodes_near(source, ["type"], ["cud"]))
    owners = {node.value.id for node in near if isinstance(node, ast.Attribute)}
    assert owners == set("abcf")


@pytest.mark.parametrize("case", cases("xla/port/*"), ids=str)
def test_an_outdated_program_is_freed_without_a_search_for_garbage(case, monkeypatch):
    """Its tables are large, and the engine does not count them when it decides on a search."""
    alive, most, build = weakref.WeakSet(), [], Program.__init__

    def noted(program, *arguments):
        build(program, *arguments)
        if program.trace.values:
            alive.add(program)
            most.append(sum(one.group == program.group for one in alive))

    monkeypatch.setattr(Program, "__init__", noted)
    monkeypatch.setattr(garbage.Collector, "note_stale", lambda *_: None)
    migrate(case.program, "xla")
    assert max(most) == 1


@pytest.mark.parametrize("target", ["accelerator", "xla"])
def test_a_target_with_no_opening_need_not_know_which_scripts_are_for_the_cpu(target, monkeypatch):
    text = "import torch\nfrom torch import nn\nmodel = nn.Linear(1, 1)\n"
    text += "def f(x: torch.Tensor):\n    return x + torch.ones(3)\n"
    text += "model(torch.ones(1)).sum().backward()\ntorch.cuda.synchronize()\n"

    def port():
        ported, outcome = migrate({"main.py": text}, target)
        return ported, describe(outcome.findings), outcome.fixed_by_rule

    spared = port()
    monkeypatch.setattr(porting.Port, "_cpu_only", lambda _, paths: set(paths))
    assert port() == spared
