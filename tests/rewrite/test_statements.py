import ast

import pytest
from support.rewriting import Snippet

from placefix.model.changes import (
    Append,
    DeleteStatement,
    InsertStatement,
    KeepBranch,
    RemoveDecorator,
    Replace,
)
from placefix.rewrite.piece import Refusal


@pytest.fixture(params=[("\n", "    "), ("\r\n", "\t"), ("\r", "  ")], ids=["lf", "crlf", "cr"])
def styled(request):
    newline, unit = request.param
    return lambda code: code.replace("\n", newline).replace("    ", unit)


@pytest.mark.parametrize(
    ("before", "side", "after"),
    [
        ("x\n", "before", "new\nx\n"),
        ("a\nx", "after", "a\nx\nnew"),
        ("if c:\n    x  # why\ny\n", "after", "if c:\n    x  # why\n    new\ny\n"),
        ("a\n# about x\nx\n", "before", "a\nnew\n# about x\nx\n"),
        ("#!/bin/python\nx\n", "before", "#!/bin/python\nnew\nx\n"),
        ("a; x; b\n", "before", "a; new; x; b\n"),
        ("a;x;b\n", "after", "a;x; new; b\n"),
        ("a; x;\n", "after", "a; x;\nnew\n"),
        (
            "if a:\n    if c: x  # why\n",
            "before",
            "if a:\n    if c:\n        new\n        x  # why\n",
        ),
        (
            "def f():\n    if c: a\n    else: x\n",
            "after",
            "def f():\n    if c: a\n    else:\n        x\n        new\n",
        ),
    ],
)
def test_insert(before, side, after, styled):
    s = Snippet(styled(before))
    assert s.after(InsertStatement(s.file, s.stmt("x"), side, "new")) == styled(after)


def test_inserted_blocks_take_the_files_indentation(styled):
    s = Snippet(styled("def f():\n    a; x\n"))
    result = s.after(InsertStatement(s.file, s.stmt("x"), "before", "if c:\n    new"))
    assert result == styled("def f():\n    a\n    if c:\n        new\n    x\n")


def test_an_inserted_string_keeps_its_value():
    s = Snippet("if c:\n\tx\n")
    result = s.after(InsertStatement(s.file, s.stmt("x"), "after", 's = """\n    a"""'))
    assert result == 'if c:\n\tx\n\ts = """\n    a"""\n'


def test_a_nested_definition_gets_blank_lines(styled):
    s = Snippet(styled("def f():\n    a\n    x\n"))
    result = s.after(InsertStatement(s.file, s.stmt("x"), "before", "def g():\n    pass"))
    assert result == styled("def f():\n    a\n\n    def g():\n        pass\n\n    x\n")


def test_insertion_respects_docstrings_and_decorators():
    s = Snippet('def f():\n    "doc"\n    @d\n    def g(): ...\n')
    assert s.after(InsertStatement(s.file, s.stmt('"doc"'), "before", "new")) == (
        'def f():\n    "doc"\n    new\n\n    @d\n    def g(): ...\n'
    )
    assert s.after(InsertStatement(s.file, s.stmt("def g…"), "before", "new")) == (
        'def f():\n    "doc"\n    new\n\n    @d\n    def g(): ...\n'
    )


@pytest.mark.parametrize("end", ["\ny\n", ""])
def test_inner_blocks_end_first(end):
    s = Snippet("for i in r:\n    if c:\n        x" + end)
    changes = [
        InsertStatement(s.file, s.stmt("for…"), "after", "three"),
        InsertStatement(s.file, s.stmt("x"), "after", "one"),
        InsertStatement(s.file, s.stmt("if…"), "after", "two"),
        Append(s.file, s.expr("x"), ".z"),
    ]
    assert (
        s.after(*changes)
        == "for i in r:\n    if c:\n        x.z\n        one\n    two\nthree" + end
    )


def test_nothing_goes_next_to_an_elif():
    s = Snippet("if a: b\nelif c: d\n")
    with pytest.raises(Refusal, match="elif"):
        s.after(InsertStatement(s.file, s.stmt("elif…"), "before", "new"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a\nx()\nb\n", "a\nb\n"),
        ("a\nx()  # why\n", "a\n# why\n"),
        ("a\nx(  # why\n    '#')\n", "a\n# why\n"),
        ("a\n\nx()\n\n\nb\n", "a\n\n\nb\n"),
        ("if c:\n    x()\n\n    b\n", "if c:\n    b\n"),
        ("if c:\n    x()  # why\nb\n", "if c:\n    pass  # why\nb\n"),
        ("if c: x()\n", "if c: pass\n"),
        ("if c: x(); b\n", "if c: b\n"),
        ("a; x(); b\n", "a; b\n"),
        ("a; x()  # why\n", "a  # why\n"),
    ],
)
def test_delete(before, after, styled):
    s = Snippet(styled(before))
    assert s.after(DeleteStatement(s.file, s.stmt("x(…"))) == styled(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a\nx()  # why\nb\n", "a\nb\n"),
        ("a\n\n# why\nx()\nx(1)\n\nb\n", "a\n\nb\n"),
        ("a\n# why\nx()\n# other\nb\n", "a\n# other\nb\n"),
        ("if c:\n    a\n    # why\n    x()\nb\n", "if c:\n    a\nb\n"),
        ("a\n# also about b\nx()\nb\n", "a\n# also about b\nb\n"),
        ("a\n# --- set-up ---\nx()\n", "a\n# --- set-up ---\n"),
        ("a\n# fmt: off\nx()\n", "a\n# fmt: off\n"),
        ("# Copyright\nx()\n\nb\n", "# Copyright\n\nb\n"),
        ("'''\n# text'''\nx()\n", "'''\n# text'''\n"),
    ],
)
def test_delete_with_comments(before, after, styled):
    s = Snippet(styled(before))
    calls = [n for n in ast.walk(s.tree) if isinstance(n, ast.Expr) and type(n.value) is ast.Call]
    assert s.after(*(DeleteStatement(s.file, call, True) for call in calls)) == styled(after)


def test_a_block_gets_pass_only_if_nothing_else_is_left():
    s = Snippet("if c:\n    a\n    b\n")
    deletions = [DeleteStatement(s.file, s.stmt(code)) for code in "ab"]
    assert s.after(*deletions) == "if c:\n    pass\n"
    insertion = InsertStatement(s.file, s.stmt("b"), "after", "new")
    assert s.after(*deletions, insertion) == "if c:\n    new\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("if c:\n    x  # why\n", "if c:\n    a\n    b  # why\n"),
        ("if c: x; y\n", "if c:\n    a\n    b\n    y\n"),
    ],
)
def test_replace_by_several(before, after):
    s = Snippet(before)
    assert s.after(Replace(s.file, s.stmt("x"), "a\nb")) == after


CHAIN = "if p:\n    a\nelif (q):  # why\n    b\nelse:\n    c\n"


@pytest.mark.parametrize(
    ("before", "clause", "branch", "after"),
    [
        (CHAIN, "if…", "body", "a\n# why\n"),
        (CHAIN, "if…", "orelse", "if (q):  # why\n    b\nelse:\n    c\n"),
        (CHAIN, "elif…", "body", "if p:\n    a\nelse:  # why\n    b\n"),
        (CHAIN, "elif…", "orelse", "if p:\n    a\n# why\nelse:\n    c\n"),
        ("if p: a\nelif q: b\nz\n", "elif…", "orelse", "if p: a\nz\n"),
        ("if p: a; b\nelse: c\n", "if…", "body", "a; b\n"),
        ("if p: a; b\nelse: c\n", "if…", "orelse", "c\n"),
        ("def f():\n    if p:\n        a\n", "if…", "orelse", "def f():\n    pass\n"),
        (
            "def f():\n    if p: a\n    else:\n        # why\n        g(1,\n            2)\n",
            "if…",
            "orelse",
            "def f():\n    # why\n    g(1,\n        2)\n",
        ),
        ("if p:\n    s = '''\n    a'''\n", "if…", "body", "s = '''\n    a'''\n"),
    ],
)
def test_keep_branch(before, clause, branch, after, styled):
    s = Snippet(styled(before))
    assert s.after(KeepBranch(s.file, s.stmt(clause), branch)) == styled(after)


@pytest.mark.parametrize(
    ("branch", "after"), [("body", "# 1\n# 2\na  # 3\nz\n"), ("orelse", "# 4\n# 5\nb\n# 6\nz\n")]
)
def test_comments_can_go_with_the_dead_branch(branch, after, styled):
    s = Snippet(styled("if p:  # 1\n    # 2\n    a  # 3\n# 4\nelse:  # 5\n    b\n    # 6\nz\n"))
    assert s.after(KeepBranch(s.file, s.stmt("if…"), branch, True)) == styled(after)


def test_remove_decorator(styled):
    s = Snippet(styled("class C:\n    @a\n    @b(1)  # why\n    def f(): ...\n"))
    change = RemoveDecorator(s.file, s.stmt("def…"), s.expr("b(1)"))
    assert s.after(change) == styled("class C:\n    @a\n    # why\n    def f(): ...\n")
