"""Random changes to randomly laid out programs must do to the text what they do to the tree."""

import ast

from hypothesis import given, settings
from hypothesis import strategies as st
from support.oracle import Oracle, candidates, comments_in
from support.rewriting import Snippet

from placefix.engine.footprint import changes_of, compatible
from placefix.model.finding import Finding, Fix
from placefix.rewrite.piece import Refusal

quick = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def filled(templates, **parts):
    def fill(template):
        return st.fixed_dictionaries(parts).map(lambda chosen: template.format(**chosen))

    return st.sampled_from(templates).flatmap(fill)


space = st.sampled_from(["", " ", "\n", "\n      ", "  # (note)\n  ", "\n  # own line\n  "])
expressions = st.recursive(
    st.sampled_from(["a", "b.c", "1", "'é # 🔥'", "f()", "[]"]),
    lambda inner: filled(
        [
            "{x} + {y}",
            "{x} ** -{y}",
            "({s}not {x}{t})",
            "({x} if {y} else{s} z)",
            "({x},{s}{y})",
            "g({s}{x}{t})",
            "g({s}{x},{t}{y},{s})",
            "g({x},{s}k = {y},{t}**kw{s})",
            "g({s}i for i in {x}{t})",
            "t[{x}, {y}]",
        ],
        x=inner,
        y=inner,
        s=space,
        t=space,
    ),
    max_leaves=4,
)
simple = filled(["v = {x}", "{x}", "u; v = {x}; w", "return {x}  # end"], x=expressions)
blocks = st.recursive(
    simple,
    lambda inner: filled(
        [
            "{one}\n\n# between\n{two}",
            "if {x}: {line}\nelse: {line}",
            "if {x}:\n\0{one}\1\nelif q:  # why\n\0{two}\1\nelse:\n\0w\1",
            "for i in {x}:\n\0{one}\1",
            "@d\ndef f({s}p,{s}q={x}{s}):\n\0{one}\1",
            "def f(p, /,{s}*rest,{s}**kw{s}): {line}",
        ],
        one=inner,
        two=inner,
        line=simple,
        x=expressions,
        s=space,
    ),
    max_leaves=3,
)


@st.composite
def programs(draw):
    """In `blocks`, the characters 0 and 1 open and close a level of indentation."""
    unit, newline = draw(st.sampled_from([("    ", "\n"), ("\t", "\r\n")]))
    lines, level = [], 0
    for line in draw(blocks).split("\n"):
        level += line.count("\0")
        lines.append(unit * level * bool(line) + line.strip("\0\1"))
        level -= line.count("\1")
    return newline.join(lines) + draw(st.sampled_from([newline, ""]))


@quick
@given(programs(), st.data())
def test_changes_that_share_a_round_compose(text, data):
    s = Snippet(text)
    chosen = st.sampled_from(list(candidates(s.file, s.tree)))
    wanted = data.draw(st.lists(chosen, min_size=1, max_size=5, unique_by=lambda c: c.nodes[0]))
    findings = [Finding("", None, "", fix=Fix((change,))) for change in wanted]
    changes = [change for finding in compatible(findings) for change in changes_of(finding)]
    try:
        result = s.after(*changes)
    except Refusal as refusal:
        assert "comment" in str(refusal)
        return
    assert ast.dump(ast.parse(result)) == ast.dump(Oracle(changes).visit(s.tree))
    assert comments_in(result) == comments_in(text)
    if "\r\n" in text:
        assert result.count("\n") == result.count("\r\n")
