import pytest
from support.rewriting import Snippet

from placefix.model.changes import AddKeyword, Append, Replace, ReplaceAround, Wrap
from placefix.rewrite.piece import Refusal


@pytest.mark.parametrize(
    ("before", "node", "after"),
    [
        ("y = x[0]", "x[0]", "y = x[0].to(d)"),
        ("y = a + b", "a + b", "y = (a + b).to(d)"),
        ("y = a + b", "b", "y = a + b.to(d)"),
        ("y = c * (a + b)", "a + b", "y = c * (a + b).to(d)"),
        ("y = (\n  a + b  # sum\n)", "a + b", "y = (\n  a + b  # sum\n).to(d)"),
        ("f(a + b)", "a + b", "f((a + b).to(d))"),
        ("f((a + b))", "a + b", "f((a + b).to(d))"),
        ("f(c, # (\n  -a)", "-a", "f(c, # (\n  (-a).to(d))"),
        ("y = (c, # (\n  -a)", "-a", "y = (c, # (\n  (-a).to(d))"),
        ("y = await x", "await x", "y = (await x).to(d)"),
        ("y = 1", "1", "y = (1).to(d)"),
        ("y = a, b", "a, b", "y = (a, b).to(d)"),
        ("y = (a, b)", "(a, b)", "y = (a, b).to(d)"),
        ("y = (a), (b)", "(a), (b)", "y = ((a), (b)).to(d)"),
        ("y = ('🔥', x)", "x", "y = ('🔥', x.to(d))"),
        ("y = f'{x:>{w}} {x}'", "x", "y = f'{x.to(d):>{w}} {x}'"),
    ],
)
def test_append(before, node, after):
    s = Snippet(before)
    assert s.after(Append(s.file, s.expr(node), ".to(d)")) == after


@pytest.mark.parametrize(
    ("before", "node", "after"),
    [
        ("for b in loader: pass", "loader", "for b in On(loader, d): pass"),
        ("for b in x, y: pass", "x, y", "for b in On((x, y), d): pass"),
        ("f(x for x in y)", "(x for x in y)", "f(On((x for x in y), d))"),
        ("for b in[x]: pass", "[x]", "for b in On([x], d): pass"),
    ],
)
def test_wrap(before, node, after):
    s = Snippet(before)
    assert s.after(Wrap(s.file, s.expr(node), "On(", ", d)")) == after


@pytest.mark.parametrize(
    ("before", "code", "after"),
    [
        ("y = x", "a or b", "y = a or b"),
        ("y = c and x", "a or b", "y = c and (a or b)"),
        ("y = c and (x)", "a or b", "y = c and (a or b)"),
        ("y = c and x", "not a", "y = c and not a"),
        ("y = c - x", "a - b", "y = c - (a - b)"),
        ("y = x - c", "a - b", "y = a - b - c"),
        ("y = x.type", "a if b else c", "y = (a if b else c).type"),
        ("y = x.type", "(a if b else c)", "y = (a if b else c).type"),
    ],
)
def test_replace_keeps_precedence(before, code, after):
    s = Snippet(before)
    assert s.after(Replace(s.file, s.expr("x"), code)) == after


@pytest.mark.parametrize(
    ("before", "inner", "after"),
    [
        ("scale(loss).backward()", "loss", "loss.backward()"),
        ("scale(a + b).backward()", "a + b", "(a + b).backward()"),
        ("y = scale(a\n  .b)", "a\n  .b", "y = (a\n  .b)"),
        ("if c:\n\ty = scale(  # why\n\t\ta)", "a", "if c:\n\t# why\n\ty = a"),
    ],
)
def test_unwrap(before, inner, after):
    s = Snippet(before)
    outer = s.expr("scale(…")
    outer = outer.func.value if before.endswith("backward()") else outer
    assert s.after(ReplaceAround(s.file, outer, s.expr(inner), "", "")) == after


def test_edits_at_one_offset_nest():
    s = Snippet("y = f(a * g(b))")
    changes = [
        Append(s.file, s.expr("g(b)"), ".x"),
        Wrap(s.file, s.expr("a * g(b)"), "P(", ")"),
        Wrap(s.file, s.expr("a"), "Q[", "]"),
        AddKeyword(s.file, s.expr("f(…"), "k", "1"),
        AddKeyword(s.file, s.expr("g(b)"), "m", "2"),
    ]
    expected = "y = f(P(Q[a] * g(b, m=2).x), k=1)"
    assert s.after(*changes) == s.after(*reversed(changes)) == expected


def test_an_edit_inside_replaced_code_is_refused():
    s = Snippet("f(a)")
    with pytest.raises(Refusal, match="overlap"):
        s.after(Replace(s.file, s.expr("f(a)"), "g"), Append(s.file, s.expr("a"), ".x"))


def test_quotes_give_way_inside_an_f_string():
    s = Snippet('f"{x}"')
    assert s.after(Append(s.file, s.expr("x"), '.to("xla")')) == """f"{x.to('xla')}\""""


@pytest.mark.parametrize(
    ("code", "suffix"),
    [
        ('f"{x=}"', ".cpu()"),
        ('f"{g(x) = :.2f}"', ".cpu()"),
        ('f"{x}"', """.to("a", 'b')"""),
        ('f"{x}"', ".split('\\n')"),
        ("""f"{f'{x}'}\"""", ".to('xla')"),
    ],
)
def test_f_strings_that_would_change_or_break_are_refused(code, suffix):
    s = Snippet(code)
    with pytest.raises(Refusal):
        s.after(Append(s.file, s.expr("x"), suffix))
