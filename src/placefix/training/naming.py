"""Names for the variables that a port adds. No decision depends on them."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator
from itertools import pairwise
from keyword import iskeyword

from placefix.semantic.nodes import constant
from placefix.semantic.scopes import is_receiver
from placefix.training.effects import reads_the_clock
from placefix.training.program import Program
from placefix.training.tensors import is_forward, operation

_TESTS = ("isfinite", "isinf", "isnan")


def names_for(program: Program, node: ast.expr) -> list[str]:
    """What to call a variable that holds this expression, best first."""
    own = [*_labels(program, node), *_own_names(program, node)]
    words = [*own, *_captions(program, node), *words_in(program, node)]
    names = [*words, *(f"{word}_value" for word in words)]
    return list(dict.fromkeys(filter(_is_usable, map(_tidy, names))))


def words_in(program: Program, node: ast.expr) -> list[str]:
    """The names and keys in an expression, outermost first, and at the end a word for anything."""
    words = []
    for part in program.within(node):
        match part:
            case ast.Name(word) if not (is_receiver(program, part) or program.name_of(part)):
                words.append(word)
            case ast.Attribute(_, word) | ast.Subscript(_, ast.Constant(str(word))):
                words.append(word)
    return [*filter(_is_usable, map(_tidy, words)), "value"]


def _tidy(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", text))


def _is_usable(name: str) -> bool:
    return name.isidentifier() and not iskeyword(name) and name not in vars(builtins)


def _captions(program: Program, node: ast.expr) -> Iterator[str]:
    """`accuracy`, in `f"accuracy: {node}"` and `log("train/accuracy", node)`."""
    for inner, outer in pairwise((node, *program.enclosing(node))):
        match outer:
            case ast.JoinedStr(parts) | ast.Call(_, parts):
                for text, following in pairwise(parts):
                    if following is inner and isinstance(caption := constant(text), str):
                        yield from re.findall(r"\w+", caption.lower())[-1:]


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
    if any(is_forward(program, call) for call in program.within(node, ast.Call)):
        yield "output"
    match node:
        case ast.Attribute(ast.Name(owner) as root, name) if not is_receiver(program, root):
            yield f"{owner}_{name}"
        case ast.Name(name) | ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
            yield name
        case ast.Call() if (test := operation(program, node)[0]) in _TESTS:
            yield f"is_{test.removeprefix('is')}"
        case ast.Call(ast.Attribute(inner, "all" | "any")):
            yield from _own_names(program, inner)
        case ast.Compare():
            yield "holds"
        case ast.Call() if reads_the_clock(program, node):
            yield from ("now", "later")
        case ast.Call(ast.Name(name), [ast.Name(subject)]):
            yield f"{subject}_{name}"
        case ast.Call(ast.Attribute(_, name)) if program.called(node).startswith("torch."):
            yield name
        case ast.Call(ast.Attribute(root, name)) if is_receiver(program, root):
            yield name
        case ast.Call(ast.Attribute(ast.Name(owner), name)):
            yield f"{owner}_{name}"
