"""The edit that puts one origin on a device."""

from __future__ import annotations

import ast
from itertools import takewhile

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.objects import Batch, Weights
from placefix.interpreter.origins import (
    Argument,
    Assigned,
    Conversion,
    Creation,
    Deliberate,
    Factory,
    ListedArgument,
    ListedPart,
    Origin,
    Part,
    Result,
    Unpacked,
)
from placefix.interpreter.places import may_be_on_host
from placefix.model.changes import (
    AddKeyword,
    Append,
    Change,
    ContainerKind,
    InsertStatement,
    MoveItems,
    Replace,
)
from placefix.placement.anchors import Anchor
from placefix.placement.copies import would_miss_a_write
from placefix.placement.facts import PlacementFacts
from placefix.placement.habits import is_move
from placefix.placement.parts import can_be_moved, past_its_guards
from placefix.rules.repairs.spelling import spell
from placefix.semantic.definitions import names_read
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import contains, is_store, keyword, method_of
from placefix.semantic.scopes import fresh_name, identifier
from placefix.torchapi.names import names

# Methods after which a move reads more naturally than before them.
_PREPARES = names(
    """float double half long int bool byte unsqueeze squeeze view reshape permute transpose t
    contiguous fill_ zero_ normal_ uniform_ random_ repeat expand flatten div div_ clone"""
)


def build_there(facts: PlacementFacts, origin: Origin, anchor: Anchor) -> list[Change] | None:
    """`torch.zeros(3)` becomes `torch.zeros(3, device=device)`."""
    call = origin.node
    if not isinstance(origin, Factory) or not isinstance(call, ast.Call):
        return None
    if named := keyword(call, "device"):
        return [] if identifier(named.value) == anchor.code else None
    # A host generator draws only on the host, and `**options` may hold a device.
    if any(one.arg in ("generator", None) for one in call.keywords) or would_miss_a_write(
        facts, origin
    ):
        return None
    return [AddKeyword(origin.snapshot.file, call, "device", anchor.code)]


def move_there(facts: PlacementFacts, origin: Origin, anchor: Anchor) -> list[Change] | None:
    """`x` becomes `x.to(device)`."""
    node, file, module = origin.node, origin.snapshot.file, origin.context.module
    names_a_device = isinstance(node, ast.Call) and keyword(node, "device")
    match origin:
        case Conversion(node=ast.Call(args=[legacy_type]), dtype=str(name)):
            dtype, imports = spell(module, name)
            return [Replace(file, legacy_type, dtype), *imports]
        case Factory() | Result() | Assigned() if names_a_device:
            return None  # it was told a device, and the analysis has lost track of which
    if not can_be_copied(facts, origin) or may_be_on_host(anchor.place):
        return None
    model = module.source.model
    if isinstance(origin, ListedPart):
        return _rebind(origin, f"{origin.variable} = {_each_moved(origin, anchor)}")
    if isinstance(origin, ListedArgument):
        return move_items(origin.snapshot, node, origin.container, anchor)
    if isinstance(origin, Unpacked) and origin.variable:
        return _rebind(origin, f"{origin.variable} = {origin.variable}{anchor.move}")
    if is_store(node) or facts.may_lack_a_device(origin.snapshot, node, (origin,)):
        return None
    end = _end_of_chain(model, node)
    after = model.call_of(model.parent[end])
    for cast in () if anchor.own_move else (end, after):
        if isinstance(cast, ast.Call) and _is_only_a_cast(cast):
            return [AddKeyword(file, cast, "device", anchor.code)]
    moves = (call for call in (end, after) if call and method_of(call) == "to")
    is_moved = any(names_read(call)[-1:] == [anchor.code] for call in moves)
    return [] if is_moved else [Append(file, end, anchor.move)]


def move_items(
    there: Snapshot, node: ast.expr, container: ContainerKind, anchor: Anchor
) -> list[Change] | None:
    """`xs` becomes `[t.to(device) for t in xs]`."""
    if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
        return None
    taken = {*there.variables, *anchor.variables}
    item = fresh_name(taken, "t", "item")
    around = _comprehension(container, item + anchor.move, item, taken)
    return [MoveItems(there.file, node, *around, container)]


def _comprehension(kind: ContainerKind, moved: str, item: str, taken: set[str]) -> tuple[str, str]:
    """The code before and after a container, that makes one with `moved` for each `item`."""
    if kind == "dict":
        key = fresh_name(taken, "k", "key")
        return f"{{{key}: {moved} for {key}, {item} in ", ".items()}"
    each = f"{moved} for {item} in "
    return (f"[{each}", "]") if kind == "list" else (f"tuple({each}", ")")


def _each_moved(listed: ListedPart, anchor: Anchor) -> str:
    taken = {*listed.snapshot.variables, *anchor.variables}
    item, value = fresh_name(taken, "t", "item"), fresh_name(taken, "v", "value")
    before, after = _comprehension("dict", value + anchor.move, value, taken)
    moved = f"{before}{item}{after}" if listed.dicts else item + anchor.move
    before, after = _comprehension("tuple" if listed.is_tuple else "list", moved, item, taken)
    return f"{before}{listed.variable}{after}"


def can_be_copied(facts: PlacementFacts, origin: Origin) -> bool:
    """Whether the result of `.to()` can stand in for the value."""
    match origin:
        case Deliberate() | Weights() | Batch() | Creation(needs_gradient=True):
            return False
        case Assigned() if any(one.needs_a_leaf for one in origin.sources):
            return False
        case Argument() if any(use.usage.is_differentiated for use in facts.downstream(origin)):
            return False
        case ListedPart(dicts=dicts) if any(one.is_changed for one in dicts):
            return False
        case ListedPart() if facts.is_unconvertible(origin.node):
            return False
        case Part() if not can_be_moved(facts, origin):
            return False
    return origin.is_whole and not would_miss_a_write(facts, origin)


def _end_of_chain(model: SemanticModel, node: ast.expr) -> ast.expr:
    """Extend `from_numpy(a)` to `from_numpy(a).float().unsqueeze(0)`."""
    call = model.call_of(model.parent[node])
    if call is None or (method := method_of(call)) not in _PREPARES:
        return node
    may_divide_by_tensor = method.startswith("div") and any(map(names_read, call.args))
    return node if may_divide_by_tensor else _end_of_chain(model, call)


def _is_only_a_cast(call: ast.Call) -> bool:
    has_no_device = all(one.arg not in ("device", None) for one in call.keywords)
    return method_of(call) == "to" and not call.args and has_no_device


def _rebind(part: Unpacked, code: str) -> list[Change] | None:
    """Put a statement straight after the binding of a variable, or after the moves there."""
    file, statement = part.snapshot.file, part.snapshot.statement
    if guarded := past_its_guards(part):
        return [InsertStatement(file, guarded, "before", code)]
    if isinstance(statement, ast.For) and contains(statement.target, part.node):
        moves = list(
            takewhile(
                lambda one: is_move(one) and part.variable not in names_read(one), statement.body
            )
        )
        if moves:
            return [InsertStatement(file, moves[-1], "after", code)]
        return [InsertStatement(file, statement.body[0], "before", code)]
    if isinstance(statement, ast.Assign) and contains(statement.targets[0], part.node):
        return [InsertStatement(file, statement, "after", code)]
    return None
