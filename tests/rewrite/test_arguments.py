import ast

import pytest
from support.rewriting import Snippet

from placefix.model.changes import (
    AddKeyword,
    AddParameter,
    Append,
    RemoveArgument,
    RemoveEntry,
    RemoveParameter,
)
from placefix.rewrite.piece import Refusal

line_ends = pytest.mark.parametrize("newline", ["\n", "\r\n"])


@line_ends
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f()", "f(device=d)"),
        ("f(a)", "f(a, device=d)"),
        ("f(a,)", "f(a, device=d,)"),
        ("f( a )", "f( a, device=d )"),
        ("f(a,b)", "f(a,b,device=d)"),
        ("f((a))", "f((a), device=d)"),
        ("f('é', *b)", "f('é', *b, device=d)"),
        ("f(a, b = 1)", "f(a, b = 1, device = d)"),
        ("f(a)\ng(x, dim = 1)", "f(a, device = d)\ng(x, dim = 1)"),
        ("f(a, **rest)", "f(a, device=d, **rest)"),
        ("f(**rest)", "f(device=d, **rest)"),
        ("f(x for x in y)", "f((x for x in y), device=d)"),
        ("f((x for x in y))", "f((x for x in y), device=d)"),
        ("f(\n    a, b\n)", "f(\n    a, b, device=d\n)"),
        ("f(\n    a  # one\n)", "f(\n    a, device=d  # one\n)"),
        ("f(\n\ta,\n)", "f(\n\ta,\n\tdevice=d,\n)"),
        ("f(a,\n  b)", "f(a,\n  b,\n  device=d)"),
        ("f(a, b,\n  c)", "f(a, b,\n  c, device=d)"),
        ("f(\n  a,\n  b  # two\n)", "f(\n  a,\n  b,  # two\n  device=d\n)"),
        ("f(\n  a,  # 1\n  b,  # 2\n  # c,\n)", "f(\n  a,  # 1\n  b,  # 2\n  device=d,\n  # c,\n)"),
        ("f(\n  a,\n  **rest,\n)", "f(\n  a,\n  device=d,\n  **rest,\n)"),
        ("f([\n  1,\n  2,\n])", "f([\n  1,\n  2,\n], device=d)"),
        ("f(a, \\\n  b)", "f(a, \\\n  b, device=d)"),
    ],
)
def test_add_keyword(before, after, newline):
    s = Snippet(before.replace("\n", newline))
    change = AddKeyword(s.file, s.find("f(…", ast.Call), "device", "d")
    assert s.after(change) == after.replace("\n", newline)


def test_a_long_chain_inside_a_call_is_no_obstacle():
    chain = " + ".join(["a"] * 800)
    s = Snippet(f"f({chain})")
    assert s.after(AddKeyword(s.file, s.expr("f(…"), "k", "v")) == f"f({chain}, k=v)"


def test_a_keyword_is_not_passed_twice():
    s = Snippet("f(device=None)")
    with pytest.raises(Refusal, match="already passes"):
        s.after(AddKeyword(s.file, s.expr("f(…"), "device", "d"))


def test_changes_to_one_call_compose():
    s = Snippet("f(a + b, old=1)")
    call = s.expr("f(…")
    assert (
        s.after(
            AddKeyword(s.file, call, "x", "g(1)"),
            Append(s.file, call, ".t()"),
            RemoveArgument(s.file, call, s.find("old=1")),
            AddKeyword(s.file, call, "y", "2"),
            Append(s.file, s.expr("a + b"), ".cpu()"),
        )
        == "f((a + b).cpu(), x=g(1), y=2).t()"
    )


@line_ends
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(x=1)", "f()"),
        ("f(\n  x=1,\n)", "f()"),
        ("f(a, x=1)", "f(a)"),
        ("f(x=1, b=2)", "f(b=2)"),
        ("f(a, x=1, b=2)", "f(a, b=2)"),
        ("f(a,\n  x=1)", "f(a)"),
        ("f(a, x=1,\n  b=2)", "f(a,\n  b=2)"),
        ("f(\n  a,\n  x=1,\n)", "f(\n  a,\n)"),
        ("f(\n  x=1,\n  b=2,\n)", "f(\n  b=2,\n)"),
        ("f(\n  a,  # 1\n  x=1,  # 2\n)", "f(\n  a,  # 1\n  # 2\n)"),
        ("f(a,  # 1\n  x=1)", "f(a  # 1\n  )"),
    ],
)
def test_remove_argument(before, after, newline):
    s = Snippet(before.replace("\n", newline))
    change = RemoveArgument(s.file, s.expr("f(…"), s.find("x=1"))
    assert s.after(change) == after.replace("\n", newline)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("{'s': x}", "{}"),
        ("{'a': 1, 's': (x)}", "{'a': 1}"),
        ("{'s': x, **b}", "{**b}"),
        ("{\n  'a': 1,  # kept\n  's': x,\n}", "{\n  'a': 1,  # kept\n}"),
    ],
)
def test_remove_entry(before, after):
    s = Snippet(before)
    assert s.after(RemoveEntry(s.file, s.expr("{…"), s.expr("x"))) == after


@line_ends
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("()", "(device=None)"),
        ("(a, b=(1))", "(a, b=(1), device=None)"),
        ("(a, b = ')')", "(a, b = ')', device = None)"),
        ("(a, /)", "(a, /, device=None)"),
        ("(a, *rest)", "(a, *rest, device=None)"),
        ("(a, **kw)", "(a, device=None, **kw)"),
        ("(*rest, **kw)", "(*rest, device=None, **kw)"),
        ("(a, *, b)", "(a, *, b, device=None)"),
        (" (a: int = 1) -> (int)", " (a: int = 1, device=None) -> (int)"),
        ("(\n    a,  # :)\n    b,\n)", "(\n    a,  # :)\n    b,\n    device=None,\n)"),
        ("(\n    a,\n    b\n)", "(\n    a,\n    b,\n    device=None\n)"),
        ("(\n    a, b\n)", "(\n    a, b, device=None\n)"),
    ],
)
def test_add_parameter(before, after, newline):
    template = "@wraps(g)\nasync def f{}:  # why\n    pass\n"
    s = Snippet(template.format(before).replace("\n", newline))
    change = AddParameter(s.file, s.stmt("async…"), "device", "None")
    assert s.after(change) == template.format(after).replace("\n", newline)


def test_add_annotated_parameter():
    s = Snippet("def f(n: int, eps=1): ...")
    change = AddParameter(s.file, s.stmt("def…"), "device", "None", "Device | None")
    assert s.after(change) == "def f(n: int, eps=1, device: Device | None = None): ..."


@pytest.mark.parametrize("code", ["def f(*, device): ...", "def f(): return g(device)"])
def test_a_parameter_hides_no_name(code):
    s = Snippet(code)
    with pytest.raises(Refusal, match="already uses"):
        s.after(AddParameter(s.file, s.stmt("def…"), "device", "None"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x", ""),
        ("a, x=None", "a"),
        ("x, /, b", "b"),
        ("a, *, x, **kw", "a, **kw"),
        ("\n    a,\n    x: int = 1,\n    b=2,\n", "\n    a,\n    b=2,\n"),
    ],
)
def test_remove_parameter(before, after):
    s = Snippet(f"def f({before}): ...")
    change = RemoveParameter(s.file, s.stmt("def…"), s.find("x…", ast.arg))
    assert s.after(change) == f"def f({after}): ..."
