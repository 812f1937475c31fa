"""Conditions that mean the same get the same answer."""

import ast

import pytest

from placefix.semantic.conditions import answers, is_tested
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import as_choice, parse_expression
from placefix.torchapi.checks import as_check


def with_n(source):
    model = SemanticModel(tree := ast.parse(source))
    return model, model.names(tree, "n")[0]


@pytest.mark.parametrize("source", ["n > 1", "n >= 2", "1 < n", "2 <= n"])
def test_equivalent_comparisons_answer_alike(source):
    assert answers(*with_n(source), range(4)) == [False, False, True, True]


@pytest.mark.parametrize("source", ["n > limit", "0 < n < 2", "n is None", "n + 1"])
def test_only_a_comparison_with_an_integer_is_answered(source):
    assert answers(*with_n(source), range(4)) is None


@pytest.mark.parametrize("source", ["a if c else b", "b if not c else a", "a if not not c else b"])
def test_a_choice_is_read_without_its_negations(source):
    assert [part.id for part in as_choice(parse_expression(source))] == ["c", "a", "b"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [("while a and n: pass", True), ("x = not n", True), ("x = a or n", False), ("-n", False)],
)
def test_whether_only_the_truth_of_a_value_matters(source, expected):
    assert is_tested(*with_n(source)) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x.is_cuda", ("cuda", True)),
        ("x.is_cpu", ("cpu", False)),
        ("'cuda' == x", ("cuda", True)),
        ("x != f'cuda:{n}'", ("cuda", False)),
        ("x != torch.device('cpu')", ("cpu", True)),
        ("'xla' not in x", ("xla", False)),
        ("x.startswith('cuda')", ("cuda", True)),
        ("x in 'cuda'", None),
        ("x == 'cudnn'", None),
    ],
)
def test_checks_for_an_accelerator(source, expected):
    check = as_check(parse_expression(source), ast.unparse)
    assert (check and (check.backend, check.answer)) == expected
    assert check is None or check.subject.id == "x"
