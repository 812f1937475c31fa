"""Whether a list or dict does nothing but collect values for numpy and plots."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterator, Sequence

from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import attribute_name, is_store, method_of, parts_of, receiver_of
from placefix.semantic.scopes import mentions
from placefix.torchapi.names import names

_MOST_LOOPS = 2  # as over a dict of lists of lists
_ADDS = names("append extend insert add appendleft")
_TAKE_NO_ITEM = _ADDS | {"clear", "keys"}
_VIEWS = ("values", "items", "setdefault")
_DISPLAYS = (ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.DictComp, ast.GeneratorExp)


def holder_of(model: SemanticModel, item: ast.expr) -> ast.expr:
    """The `log` of `log["loss"].append(item)` and `log = [item]`; else the list as written."""
    match model.parent[item]:
        case ast.Call(ast.Attribute(container, method)) if method in _ADDS:
            return _whole(container)
        case ast.Assign([target]) | ast.AugAssign(target):
            return _whole(target)
        case outer if isinstance(outer, _DISPLAYS):
            return holder_of(model, outer)
    return item


def only_collects(
    model: SemanticModel, holder: ast.expr, reads: Container[ast.AST], depth: int = 0
) -> bool:
    """Whether each mention fills or counts it, formats an item, or is in one of these reads."""
    uses: Sequence[ast.expr] = model.attributes(attribute_name(holder))
    if isinstance(holder, ast.Name):
        uses = mentions(model, holder) if holder in model else []
    elif not isinstance(holder, ast.Attribute):
        uses = [holder] if holder in model else []
    return all(_is_harmless(model, use, reads, depth) for use in uses)


def _is_harmless(
    model: SemanticModel, use: ast.expr, reads: Container[ast.AST], depth: int
) -> bool:
    parts = list(_parts_of(model, use))
    around = model.parent[parts[-1]]
    if any(one in reads or is_store(one) for one in parts):
        return True
    match around:
        case ast.For(target, items) | ast.comprehension(target, items) if items is parts[-1]:
            item = parts_of(target).get(1, target) if method_of(items) == "items" else target
            is_followed = isinstance(item, ast.Name) and depth < _MOST_LOOPS
            return is_followed and only_collects(model, item, reads, depth + 1)
        case ast.Call(function):
            return model.resolve_qualified_name(function) == "builtins.len"
        case ast.FormattedValue(conversion=-1, format_spec=spec):
            return spec is not None  # which writes a number and a tensor alike
    return attribute_name(around) in _TAKE_NO_ITEM


def _parts_of(model: SemanticModel, whole: ast.expr) -> Iterator[ast.expr]:
    """`log`, `log["loss"]` and `log["loss"][-10:]`, given the first."""
    yield whole
    outer = model.parent[whole]
    call = model.call_of(outer) if attribute_name(outer) in _VIEWS else None
    match outer:
        case ast.Subscript(owner) if owner is whole:
            yield from _parts_of(model, outer)
        case ast.Call(ast.Name("list")):
            yield from _parts_of(model, outer)
        case _ if call:
            yield from _parts_of(model, call)


def _whole(part: ast.expr) -> ast.expr:
    inner = part.value if isinstance(part, ast.Subscript) else receiver_of(part, *_VIEWS)
    return _whole(inner) if inner else part
