"""The checker withholds an edit whichever rule has proposed it."""

import ast

import pytest
from support.reveal import analysis_of

from placefix.engine.checker import checked
from placefix.model.changes import Append
from placefix.model.finding import Finding, Fix, Label


def objection(source, code, suffix):
    """To putting `suffix` after the last `code` in a program."""
    analysis = analysis_of(source)
    [file] = analysis.files.values()
    nodes = ast.walk(analysis.project.module(file.path).tree)
    written = (one for one in nodes if isinstance(one, ast.expr) and ast.unparse(one) == code)
    node = max(written, key=lambda one: one.lineno)
    fix = Fix((Append(file, node, suffix),))
    [finding] = checked(analysis, [Finding("message", Label(file.span(node), ""), "help", fix=fix)])
    return finding.note


@pytest.mark.parametrize("update", ["x.mul_(2)", "x.data.mul_(2)", "x[0].zero_()", "x.data[0] = 1"])
def test_a_copy_does_not_take_an_update(update):
    note = objection(f"x = torch.ones(2)\n{update}", "x", ".cuda()")
    assert note == "not fixed: a copy would take the update in its place"


@pytest.mark.parametrize("held", ["x.mul_(2)", "x[0]", "x.view(-1)"])
def test_nor_does_the_copy_of_a_view(held):
    note = objection(f"x = torch.ones(2)\n{held}.add_(1)", held, ".cuda()")
    assert note == "not fixed: a copy would take the update in its place"


def test_a_copy_may_be_read():
    assert not objection("x = torch.ones(2)\nprint(x.data[0].mul(2))", "x", ".cuda()")


def test_no_item_is_taken_of_what_may_be_none():
    source = "cards = None\nprint(torch.ones(2))\ncards = ['cuda']"
    assert "`cards` may be None" in objection(source, "torch.ones(2)", ".to(cards[0])")
