"""Turns mismatches that a run observed into facts, for the same rules that read the analysis's.

The run supplies what the analysis could not prove: that a value is a tensor, that a variable is on
the device, and that a tensor which escapes from sight is not needed on the host.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.objects import (
    Attribute,
    Batch,
    CallSite,
    Loader,
    Model,
    Weights,
    place_of,
)
from placefix.interpreter.observations import Contact, HostRead, Meeting, Need, UnmovedModel
from placefix.interpreter.origins import Conversion, Origin, beginnings_of, history_of, origins_of
from placefix.interpreter.places import Accelerator, Place
from placefix.interpreter.values import (
    SOME,
    Device,
    IterableWrapper,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from placefix.placement.facts import PlacementFacts
from placefix.placement.locate import (
    is_loop_variable,
    locate,
    may_be_other_than_tensor,
    operands_of,
)
from placefix.source.file import Span


class Kind(Enum):
    TENSOR = auto()
    INDEXED = auto()
    BATCH = auto()
    MODULE = auto()
    NUMPY = auto()
    LENGTHS = auto()


@dataclass(frozen=True)
class Point:
    """An expression that ran, and what the variables around it held, each by its code."""

    span: Span
    devices: tuple[str, ...] = ()
    tensors: tuple[str, ...] = ()  # on the device
    strays: tuple[str, ...] = ()
    lists_of_strays: tuple[str, ...] = ()
    is_stray: bool = False  # the expression evaluates to the stray, not to something that holds it


@dataclass(frozen=True)
class Sighting:
    kind: Kind
    origins: tuple[Point, ...]  # of the stray and of what it was computed from
    calls: tuple[Point, ...]  # that led to the meeting, innermost first
    is_direct: bool  # no library lies between the innermost call and torch
    operand: int | None  # the stray's position, if torch was always given two tensors
    is_movable: bool  # at its origins, because the run never needs it on the host


class Witness:
    """Adds sightings to the facts of a traced analysis."""

    def __init__(self, facts: PlacementFacts) -> None:
        self.facts, self.traced = facts, facts.interpretation
        self.place: Place = (Accelerator("cuda", is_used=True),)

    def add(self, sighting: Sighting) -> None:
        point = sighting.calls[0]
        if (found := locate(self.traced, point.span)) is None:
            return
        node, snapshot = found
        if sighting.kind in (Kind.NUMPY, Kind.LENGTHS):
            self.facts.host_reads += self._host_reads(sighting, node, snapshot)
        elif sighting.kind is Kind.MODULE:
            self.facts.meetings += self._module_meeting(sighting, node, snapshot)
        else:
            self.facts.meetings += self._tensor_meeting(sighting, node, snapshot)

    def _informed(self, snapshot: Snapshot, point: Point) -> Snapshot:
        """The snapshot, with what the run saw on the device in place of what was inferred."""
        seen: dict[str, Value] = dict.fromkeys(point.devices, Device(self.place))
        seen |= dict.fromkeys(point.tensors, Tensor(self.place, SOME))
        quote = snapshot.file.quote
        sure = {
            code.replace("'", quote): value
            for code, value in seen.items()
            if not may_be_other_than_tensor(snapshot, code)
        }
        rest = {name: value for name, value in snapshot.variables.items() if name not in sure}
        return replace(snapshot, variables=sure | rest)

    def _named(self, node: ast.AST, snapshot: Snapshot, codes: tuple[str, ...]) -> list[ast.expr]:
        named = (operand for operand in operands_of(node) if ast.unparse(operand) in codes)
        return [one for one in named if not may_be_other_than_tensor(snapshot, ast.unparse(one))]

    def _host_reads(
        self, sighting: Sighting, node: ast.AST, snapshot: Snapshot
    ) -> Iterator[HostRead]:
        if not isinstance(node, ast.Call):
            return
        point, tensor = sighting.calls[0], Tensor(self.place, SOME)
        need = Need.LENGTHS if sighting.kind is Kind.LENGTHS else Need.HOST_LIBRARY
        if isinstance(node.func, ast.Attribute) and node.func.attr == "numpy":
            yield HostRead(Need.NUMPY_METHOD, node, node.func.value, snapshot, tensor)
            return
        values: dict[str, Value] = dict.fromkeys(point.strays, tensor)
        values |= dict.fromkeys(point.lists_of_strays, Sequence(None, tensor, is_list=True))
        for operand in self._named(node, snapshot, tuple(values)):
            # The run does not see the turns on which numpy is given plain numbers.
            if not is_loop_variable(snapshot, operand):
                yield HostRead(need, node, operand, snapshot, values[ast.unparse(operand)])

    def _tensor_meeting(
        self, sighting: Sighting, node: ast.expr | ast.stmt, snapshot: Snapshot
    ) -> Iterator[Meeting]:
        origins = [self._origin(sighting, point) for point in sighting.origins]
        if None in origins:
            return
        point, known = sighting.calls[0], list(filter(None, origins))
        other = next(iter(self._named(node, snapshot, point.tensors)), None)
        strays = self._named(node, snapshot, point.strays)
        if sighting.is_direct and not isinstance(node, ast.Subscript):
            strays = self._strays_by_position(sighting, node, snapshot, strays)
        contact = Contact.INDEXED if sighting.kind is Kind.INDEXED else Contact.OPERAND
        if contact is Contact.OPERAND and _updated_by(node) in (*strays, node):
            contact = Contact.TARGET
        stray_nodes: list[ast.expr | None] = [*strays] or [None]
        for stray_node in stray_nodes:
            stray = Tensor(self._route(known, stray_node, point), SOME)
            device = Tensor(self.place, SOME)
            here = self._informed(snapshot, point)
            yield Meeting(contact, node, here, stray, stray_node, device, other, self.place)

    def _strays_by_position(
        self, sighting: Sighting, node: ast.AST, snapshot: Snapshot, named: list[ast.expr]
    ) -> list[ast.expr]:
        """Find a stray that no variable holds, from the arguments that torch was given."""
        model = snapshot.context.module.source.model
        match node:
            case ast.BinOp() | ast.AugAssign() | ast.Compare(comparators=[_]):
                sides = operands_of(node)
            case ast.Call(func=func, args=[ast.List(elts=parts) | ast.Tuple(elts=parts), *_]):
                rest = [
                    part for part in parts if ast.unparse(part) not in sighting.calls[0].tensors
                ]
                is_join = model.resolve_qualified_name(func) in ("torch.cat", "torch.stack")
                is_plain = len(rest) == 1 and not isinstance(rest[0], ast.Starred)
                return rest if is_join and is_plain and not named else named
            case ast.Call(func=func, args=[_, _] as sides) if not named:
                if not model.resolve_qualified_name(func).startswith("torch."):
                    return []
            case _:
                return named
        if sighting.operand is None or isinstance(stray := sides[sighting.operand], ast.Starred):
            return []
        return [] if may_be_other_than_tensor(snapshot, ast.unparse(stray)) else [stray]

    def _route(self, origins: list[Origin], node: ast.expr | None, meeting: Point) -> Place:
        """The latest points that the analysis knows the stray to pass, as a repair needs them."""
        sites = {origin.node for origin in origins}
        for value in self.traced.trace.values.get(node, ()) if node else ():
            place = tuple(origins_of(place_of(value)))
            if {start.node for start in beginnings_of(place)} == sites:
                is_stored = any(isinstance(one, Attribute | Weights) for one in history_of(place))
                # A buffer helps only in a model that is moved.
                if not is_stored or "next(self.parameters())" in meeting.tensors:
                    return place
        return tuple(origins)

    def _origin(self, sighting: Sighting, point: Point) -> Origin | None:
        if (found := locate(self.traced, point.span)) is None:
            return None
        node, snapshot = found
        if not isinstance(node, ast.expr):
            return None
        is_batch = sighting.kind is Kind.BATCH
        known = [origin for origin in self.facts.origins_at(node) if not origin.sources]
        contexts = known or [self._unseen_origin(node, snapshot, is_batch)]
        for origin in contexts:
            origin.snapshot = self._informed(origin.snapshot, point)
            for use in self.facts.downstream(origin):
                use.usage.escapes = frozenset(() if sighting.is_movable else [None])
        return contexts[0]

    def _unseen_origin(self, node: ast.expr, snapshot: Snapshot, is_batch: bool) -> Origin:
        if not is_batch:  # the call may return the tensor inside something else
            return Conversion(node, snapshot, is_whole=False)
        is_loop = isinstance(snapshot.statement, ast.For) and snapshot.statement.iter is node
        while isinstance(node, ast.Call) and node.args and self._passes_items(node):
            node = node.args[0]
        loader = Loader(CallSite(ast.Call(node, [], [])), Unknown(), None)
        return Batch(node, snapshot, is_whole=is_loop, loader=loader)

    def _passes_items(self, call: ast.Call) -> bool:
        values = self.traced.trace.values.get(call, ())
        return any(
            isinstance(one, IterableWrapper) and one.kind != "builtins.zip" for one in values
        )

    def _module_meeting(
        self, sighting: Sighting, node: ast.expr | ast.stmt, snapshot: Snapshot
    ) -> Iterator[Meeting]:
        born = sighting.origins[0]
        found = locate(self.traced, born.span)
        if found is None or not isinstance(found[0], ast.Call) or not sighting.is_movable:
            return
        built = self._informed(found[1], born)
        site = CallSite(found[0], built if born.is_stray else None)
        model = Model(call_site=site, has_weights=True)
        model.place, holder = (Weights(found[0], built, model=model),), None
        for call in sighting.calls:
            if call.strays and (outer := locate(self.traced, call.span)):
                holder = self._informed(outer[1], call)
                holder.variables[call.strays[0]] = model
        operands = Tensor(model.place, SOME), None, Tensor(self.place, SOME), None
        unmoved = UnmovedModel(model, model.place, (holder,) if holder else ())
        yield Meeting(Contact.WEIGHTS, node, snapshot, *operands, self.place, unmoved)


def _updated_by(node: ast.AST) -> ast.AST | None:
    """What an operation writes to: a moved copy of that would take the update with it."""
    match node:
        case ast.AugAssign(target=target):
            return target
        case ast.Call(func=ast.Attribute(value=receiver, attr=method)) if method.endswith("_"):
            return receiver
        case ast.Subscript():
            return node
    return None
