"""A program's command-line options."""

from __future__ import annotations

import ast
from collections import defaultdict

from placefix.semantic.caching import remembered
from placefix.semantic.nodes import argument, constant
from placefix.training.program import Program


@remembered
def options(program: Program) -> dict[str, list[ast.Call]]:
    """The calls of `add_argument`, by the attribute that they set: `batch_size`, say."""
    found = defaultdict(list)
    for call, _ in program.method_calls("add_argument"):
        destination = argument(call, None, "dest")
        for flag in [destination] if destination else call.args:
            found[str(constant(flag)).lstrip("-").replace("-", "_")].append(call)
    return dict(found)
