import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placefix.source.notebook import Notebook
from placefix.source.notebook_json import read_sources, write_sources
from placefix.source.problem import FileProblem
from placefix.source.read import source_from_bytes

PATH = Path("/n.ipynb")


def content(sources, as_lines=True):
    def cell(source):
        source = source.splitlines(keepends=True) if as_lines else source
        output = {"text": ['"source": ["x = 1"] é <b>\n'], "source": "decoy"}
        return {"outputs": [output], "cell_type": "code", "source": source, "metadata": {"n": 1.0}}

    title = {"cell_type": "markdown", "source": ["# x = 1"]}
    return {"metadata": {"cells": []}, "cells": [title, *map(cell, sources)], "nbformat": 4}


SAVERS = {
    "jupyter": lambda cells: json.dumps(content(cells), indent=1, ensure_ascii=False) + "\n",
    "colab": lambda cells: json.dumps(content(cells), indent=2).replace("<", "\\u003c"),
    "kaggle": lambda cells: json.dumps(content(cells, as_lines=False), separators=(",", ":")),
    "one line": lambda cells: json.dumps(content(cells)),
    "windows": lambda cells: (
        "\ufeff" + json.dumps(content(cells), indent="\t").replace("\n", "\r\n")
    ),
}


def load(*sources, saver="jupyter"):
    return source_from_bytes(PATH, SAVERS[saver](sources).encode())


def edited(notebook, old, new):
    assert old in notebook.text
    return notebook.with_text(notebook.text.replace(old, new))


def sources(notebook):
    return read_sources(PATH, notebook.encode().decode(notebook.encoding))[1:]


@pytest.mark.parametrize("saver", SAVERS)
def test_an_edited_notebook_is_what_its_own_editor_would_have_saved(saver):
    before = ["!ls\nx = 1  # é < 😀\nz = 0", "x = 1", "%%time\nif a < b:\n\tx = 1\n"]
    after = [source.replace("x = 1", 'x = "é<"; y = 2') for source in before]
    after[1] += "\nw = 3"
    notebook = edited(load(*before, saver=saver), "x = 1", 'x = "é<"; y = 2')
    notebook = edited(notebook, "y = 2\npass", "y = 2\nw = 3\npass")
    assert notebook.encode() == SAVERS[saver](after).encode()


texts = st.text(alphabet='a", \\\n/é<😀\t', min_size=1, max_size=12)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(pieces=st.lists(texts | st.just(""), min_size=1, max_size=4), new=texts)
def test_any_split_of_a_source_can_be_rewritten(pieces, new):
    document = json.dumps({"cells": [{"cell_type": "code", "source": pieces}]}, indent=1)
    old = "".join(pieces)
    assert write_sources(document, {1: old}) == document
    for source in (new, old + new, new + old):
        assert read_sources(PATH, write_sources(document, {1: source})) == [source]


@pytest.mark.parametrize(
    "magic",
    [
        "%matplotlib inline",
        "!echo it's (",
        "!pip install a \\\n    b",
        "files = !ls",
        "a, b = %who_ls",
        "torch.zeros?",
        "??torch.zeros",
        "pip install -q torch",
        "cd ../data",
        "if a:\n    !ls\nelse:\n    %pwd",
        "%time z = f()  # timed",
        "%time !ls",
        "await f()",
        "from __future__ import annotations",
    ],
)
def test_ipython_syntax_survives_edits_around_it(magic):
    notebook = load("a = 0", f"x = 1\n{magic}\nx = 1")
    assert not notebook.skipped
    assert sources(edited(notebook, "x = 1", "x = 2\ny = 3")) == [
        "a = 0",
        f"x = 2\ny = 3\n{magic}\nx = 2\ny = 3",
    ]
    assert notebook.cell_position(notebook.text.rindex("x = 1")) == (3, 3 + magic.count("\n"), 0)


@pytest.mark.parametrize(
    "code",
    [
        's = """\n!ls\n%time x\n"""',
        'print("loss = %f" % loss)',
        "y = (a\n% b\n!= c)",
        "y = a \\\n% b",
        "ls = 1\ncd / 2\ntime - 1\nrun if a else b\nenv in b",
        "# why?\ny = '?'",
    ],
)
def test_python_that_resembles_a_magic_is_left_as_it_is(code):
    assert load(code).text == code + "\n"


@pytest.mark.parametrize(
    ("source", "place"),
    [
        ("%%time\nx = 1", (2, 2, 0)),
        ("\n%%capture out\n\nx = 1", (2, 4, 0)),
        ("if a:\n  %time  x = 1", (2, 2, 9)),
        ("  !ls\n  x = 1", (2, 2, 2)),
    ],
)
def test_timed_and_indented_code_is_still_python(source, place):
    notebook = load(source)
    assert notebook.cell_position(notebook.text.index("x = 1")) == place
    assert sources(edited(notebook, "x = 1", "x = 2")) == [source.replace("x = 1", "x = 2")]


def test_an_insertion_at_the_top_stays_under_the_cell_magic():
    notebook = edited(load("%%time\nx = 1"), "x = 1", "\n\nimport a\nx = 1\n\n")
    assert sources(notebook) == ["%%time\nimport a\nx = 1"]
    assert notebook.cell_position(notebook.text.index("x = 1")) == (2, 3, 0)


def test_a_cell_may_lose_its_only_statement():
    assert sources(edited(load("x = 1", "y = 2"), "x = 1\n", "")) == ["", "y = 2"]


def test_cells_in_other_languages_are_passed_over():
    notebook = load("%%bash\nx=1", "%%writefile a.py\ny = 1", "", "z = 1")
    assert (notebook.text, notebook.skipped) == ("z = 1\n", ())
    in_r = {**content(["x <- c(1:2"]), "metadata": {"kernelspec": {"language": "R"}}}
    assert source_from_bytes(PATH, json.dumps(in_r).encode()).skipped == ()


def test_a_broken_cell_is_reported_and_blocks_no_other():
    notebook = load("%%time\na = 0\nb = (", "x = 1")
    assert [(problem.cell, problem.line) for problem in notebook.skipped] == [(2, 3)]
    assert sources(edited(notebook, "x = 1", "x = 2")) == ["%%time\na = 0\nb = (", "x = 2"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("__magic_0__()\n", ""), ("pass  # __cell__\n", ""), ("f(1)", "f(\n    1,\n)")],
)
def test_an_edit_that_would_lose_a_magic_or_a_cell_is_refused(old, new):
    with pytest.raises(FileProblem, match="the fix would"):
        edited(load("!ls\n%time x = f(1)", "y = 1"), old, new).encode()


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("", "invalid JSON"),
        ('{"cells": [', "invalid JSON"),
        ('{"cells": [\n<<<<<<< HEAD\n', "merge conflict"),
        ("[" * 100_000, "too deep"),
        ("[]", "no list of cells"),
        ('{"worksheets": []}', "format 3"),
        ('{"cells": [1]}', "no type"),
        ('{"cells": [{"cell_type": "code", "source": [1]}]}', "not text"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_notebook_is_named_with_its_cause(document, cause):
    with pytest.raises(FileProblem, match=cause):
        source_from_bytes(PATH, document.encode())


@pytest.mark.parametrize("name", ["N.IPYNB", "stdin.py"])
def test_a_notebook_is_recognised_under_another_name(name):
    assert source_from_bytes(Path(name), SAVERS["kaggle"](["x = 1"]).encode()).text == "x = 1\n"


def test_open_cells_need_no_json():
    notebook = Notebook.from_cells(PATH, [None, "!ls\nx = 1"])
    assert edited(notebook, "x = 1", "x = 2").cell_sources() == {2: "!ls\nx = 2"}
