"""Says what the interpreter infers for each `reveal(expression)` in a program."""

import ast
from pathlib import Path
from textwrap import dedent

from placefix.analysis import Analysis
from placefix.interpreter.objects import Model
from placefix.interpreter.origins import Origin
from placefix.interpreter.places import Accelerator
from placefix.interpreter.values import SOME, Constant, Placed, Plain, Sequence
from placefix.rules import all_rules
from placefix.source.file import SourceFile

PRELUDE = "import sys\nimport numpy as np\nimport torch\nfrom torch import nn\nreveal = print\n"


def analysis_of(source, is_traced=True):
    file = SourceFile(Path("/nowhere/main.py"), PRELUDE + dedent(source))
    return Analysis([file], read=lambda path: None, is_traced=is_traced)


def assert_reveals(source):
    """Each `reveal(x)  # description` must be what is inferred there; ` | ` joins contexts."""
    analysis = analysis_of(source)
    traced = analysis.facts().placement.interpretation
    assert analysis.problems == []
    [module] = traced.wanted
    lines = module.file.text.splitlines()
    calls = [
        node
        for node in ast.walk(module.source.tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "reveal"
    ]
    assert calls
    for call in calls:
        values = traced.trace.values.get(call.args[0], [])
        inferred = " | ".join(dict.fromkeys(map(describe, values))) or "unreachable"
        assert inferred == lines[call.lineno - 1].partition("  # ")[2], ast.unparse(call)


def describe(value):
    match value:
        case Constant(constant):
            return repr(constant)
        case Plain(kind):
            return kind
        case Sequence(items) if items is not None:
            return f"({', '.join(map(describe, items))})"
        case Sequence(rest=rest):
            return f"[{describe(rest)}, ...]"
        case Model(place=place):
            return f"Model on {_where(place)}"
        case Placed(place, rank):
            dimensions = {None: "", SOME: "[1+]"}.get(rank, f"[{rank}]")
            other = f" or {value.alternative}" if value.alternative else ""
            return f"{type(value).__name__}{dimensions} on {_where(place)}{other}"
    return type(value).__name__


def _where(place):
    def name(root):
        if isinstance(root, Origin):
            return f"host ({type(root).__name__})"
        return root.backend if isinstance(root, Accelerator) else "any"

    names = dict.fromkeys(map(name, place))
    return "/".join(one for one in names if one != "any" or len(names) == 1) or "?"


def rules_that_fire(source):
    facts = analysis_of(source, is_traced=False).facts()
    return {rule.name for rule in all_rules().values() if any(rule.findings(facts))}
