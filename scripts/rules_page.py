"""Write docs/rules.md from the docstrings of the rules."""

from pathlib import Path

from placefix.report.manual import rule_reference

page = Path(__file__).resolve().parent.parent / "docs" / "rules.md"
page.write_text(rule_reference(), encoding="utf-8", newline="\n")
