"""The points that a host value is sure to have passed on its way to a use."""

from __future__ import annotations

import ast

from placefix.interpreter.objects import Attribute
from placefix.interpreter.origins import Assigned, Origin, Part, Unpacked
from placefix.semantic.search import reachable

_MOST_POINTS = 40


def bottlenecks(origin: Origin) -> list[Origin]:
    """The variables that held all of it and no more, by call from the earliest, then backwards."""
    near = list(reachable([origin], lambda one: () if is_cut_from_more(one) else one.sources))
    variables = (one for one in near[:_MOST_POINTS] if isinstance(one, Assigned | Unpacked))
    points = [one for one in variables if not _is_bypassed(one.node, origin)]
    calls = [one.context for one in reversed(points)]
    return sorted(points, key=lambda one: calls.index(one.context))


def _is_bypassed(node: ast.expr, origin: Origin) -> bool:
    route = reachable([origin], lambda one: () if one.node is node else one.sources)
    return any(one.node is not node and not one.sources for one in route)


def is_cut_from_more(origin: Origin) -> bool:
    """Whether it may be a part of its source, all of which may not fit on the device."""
    takes_items = (isinstance(node, ast.Subscript) for node in ast.walk(origin.node))
    return isinstance(origin, Part | Attribute) or any(takes_items)
