from pathlib import Path

import pytest
from support.cli import placefix

from placefix.engine.settings import known_rules
from placefix.report.manual import rule_reference

ROOT = Path(__file__).parents[2]


def test_every_rule_is_listed():
    listed = {line.split()[0] for line in placefix("rule").stdout.splitlines() if line[:1] == " "}
    assert listed == known_rules().keys()


@pytest.mark.parametrize("name", known_rules())
def test_a_rule_is_explained(name):
    rule, page = known_rules()[name], placefix("rule", name).stdout
    assert rule.summary.endswith(".")
    assert rule.summary in page
    assert "```" not in page


def test_the_rule_reference_is_current():
    page = (ROOT / "docs/rules.md").read_text("utf-8")
    assert page == rule_reference(), "run `python scripts/rules_page.py`"
