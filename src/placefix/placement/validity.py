"""Whether an anchor that works in one call works in all of them."""

from __future__ import annotations

from placefix.interpreter.origins import Origin
from placefix.placement.anchors import Anchor, Source, devices_in
from placefix.placement.facts import PlacementFacts
from placefix.semantic.signatures import defaults


def is_always_valid(facts: PlacementFacts, origin: Origin, anchor: Anchor) -> bool:
    """Whether the anchor evaluates in every call that reaches the origin, not only in this one."""
    function = origin.snapshot.function
    if anchor.is_fixed or function is None or origin.context.caller is None:
        return True
    # Callers that the analysis has not seen may leave an optional tensor out.
    optional = {parameter.arg for parameter in defaults(function.node.args)}
    is_optional = anchor.source is not Source.DEVICE and not optional.isdisjoint(anchor.variables)
    contexts = facts.every_context_of(origin) if is_optional else facts.contexts_of(origin)
    return all(
        other is origin or anchor.code in (one.code for one in devices_in(other.snapshot))
        for other in contexts
    )
