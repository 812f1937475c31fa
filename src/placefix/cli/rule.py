"""`placefix rule`"""

from typing import Annotated

import typer

from placefix.cli.options import complete_rule


def rule(
    name: Annotated[
        str | None,
        typer.Argument(metavar="NAME", autocompletion=complete_rule, help="The rule to explain."),
    ] = None,
) -> None:
    """List the rules, or explain one with a before and after."""
    from placefix.cli.terminal import fail, out
    from placefix.engine.settings import known_rules, unknown_name
    from placefix.report.manual import rule_list, rule_page

    if name is None:
        out.print(rule_list())
    elif name in known_rules():
        out.print(rule_page(known_rules()[name]))
    else:
        fail(unknown_name("rule", name, known_rules()))
