"""Names for the variables that a port adds. No decision depends on them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from keyword import iskeyword

from placefix.semantic.nodes import constant
from placefix.semantic.scopes import is_receiver
from placefix.training.effects import reads_the_clock
from placefix.training.program import Program


def names_for(program: Program, node: ast.expr) -> list[str]:
    """What to call a variable that holds this expression, best first."""
    names = [*_labels(program, node), *_own_names(program, node)]
    return [*(name for name in names if name.isidentifier() and not iskeyword(name)), "value"]


def _labels(program: Program, node: ast.expr) -> Iterator[str]:
    """`loss`, in `log(loss=node)` and `{"loss": node}`."""
    for outer in program.enclosing(node):
        match outer:
            case ast.keyword(str(name)) if name != "end":
                yield name
            case ast.Dict(keys, values) if node in values:
                yield str(constant(keys[values.index(node)]))
        if isinstance(outer, ast.expr):
            node = outer


def _own_names(program: Program, node: ast.expr) -> Iterator[str]:
    match node:
        case ast.Attribute(ast.Name(owner) as root, name) if not is_receiver(program, root):
            yield f"{owner}_{name}"
        case ast.Name(name) | ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
            yield name
        case ast.Call(ast.Name(name), [ast.Name(subject)]):
            yield f"{subject}_{name}"
        case ast.Call(ast.Attribute(_, name)) if program.called(node).startswith("torch."):
            yield name
        case ast.Call(ast.Attribute(ast.Name(owner), name)):
            yield "now" if reads_the_clock(program, node) else f"{owner}_{name}"
