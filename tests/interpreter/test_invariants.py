"""Summaries are plain, immutable data, and tracing only observes."""

import ast
import dataclasses
import enum

import pytest
from support.fixtures import cases, describe, on_disk

from placefix.analysis import Analysis
from placefix.rules import all_rules
from placefix.source.discover import discover
from placefix.source.read import read_if_possible

CASES = cases("fix/*/*")[::3] + cases("quiet/*")[::3]


def analysed(folder, is_traced=False):
    return Analysis(discover([folder]).files, read=read_if_possible, is_traced=is_traced).facts()


def assert_frozen(data):
    assert not isinstance(data, ast.AST)
    if dataclasses.is_dataclass(data) and not isinstance(data, type):
        assert data.__dataclass_params__.frozen, data
        data = tuple(getattr(data, field.name) for field in dataclasses.fields(data))
    if isinstance(data, tuple | frozenset):
        for part in data:
            assert_frozen(part)
    else:
        assert data is None or isinstance(data, str | bytes | int | float | enum.Enum | type), data


def test_summaries_hold_no_node_and_nothing_that_can_change():
    summaries = []
    for case in CASES:
        with on_disk(case.program) as folder:
            for module in analysed(folder).placement.interpretation.wanted:
                summaries += (function.summary for function in module.functions)
                summaries += (one.owner.summary for one in module.functions if one.owner)
    assert len(list(filter(None, summaries))) > len(CASES)
    assert_frozen(tuple(summaries))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_tracing_changes_no_finding(case):
    with on_disk(case.program) as folder:
        plain, traced = (
            describe(finding for rule in all_rules().values() for finding in rule.findings(facts))
            for facts in (analysed(folder), analysed(folder, is_traced=True))
        )
    assert plain == traced
