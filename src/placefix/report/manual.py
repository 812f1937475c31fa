"""The rules' docstrings as a manual, for the terminal and as Markdown."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from placefix.engine.settings import known_rules
from placefix.rule import Rule
from placefix.rules import all_rules

_DIFF_STYLES = {"-": "red", "+": "green"}


def rule_list() -> Text:
    width = max(map(len, known_rules()), default=0)
    lines = []
    for heading, rules in _groups().items():
        lines.append(Text.assemble((heading, "bold")))
        lines += (
            Text.assemble("  ", (rule.name.ljust(width), "cyan"), f"  {rule.summary}")
            for rule in rules
        )
        lines.append(Text())
    return Text("\n").join([*lines, Text("`placefix rule NAME` explains one.")])


def rule_page(rule: Rule) -> Text:
    lines = [Text.assemble((rule.name, "bold cyan")), Text()]
    language = None
    for line in rule.manual.split("\n"):
        if line.startswith("```"):
            language = line.removeprefix("```") if language is None else None
        elif language is None:
            lines.append(Text(line))
        else:
            style = _DIFF_STYLES.get(line[:1], "") if language == "diff" else ""
            lines.append(Text.assemble((f"    {line}".rstrip(), style)))
    return Text("\n").join(lines)


def rule_reference() -> str:
    return "\n\n".join(_reference_blocks()) + "\n"


def _reference_blocks() -> Iterator[str]:
    yield "# Rules"
    yield "<!-- Generated from the rules' docstrings by `python scripts/rules_page.py`. -->"
    yield "`placefix rule NAME` prints the same text. `--select` and `--ignore` take these names."
    for heading, rules in _groups().items():
        rows = (
            f"| [{rule.name}](#{rule.name}) | {rule.summary.replace('|', '&#124;')} |"
            for rule in rules
        )
        yield f"## {heading}"
        yield "\n".join(["| Rule | Summary |", "| --- | --- |", *rows])
        yield from (f"### {rule.name}\n\n{rule.manual}" for rule in rules)


def _groups() -> dict[str, list[Rule]]:
    common = all_rules()
    return {
        "Rules of check and fix": list(common.values()),
        "Rules of migrate": [rule for name, rule in known_rules().items() if name not in common],
    }
