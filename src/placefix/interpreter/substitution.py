"""Restates a summary's result in the terms of one call."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import TYPE_CHECKING

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import Path, leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.library import building
from placefix.interpreter.places import Origin, OriginKind, Place, Symbol, derived_from, union
from placefix.interpreter.proofs import is_tensor
from placefix.interpreter.python import functions
from placefix.interpreter.values import (
    CallSite,
    Constant,
    External,
    Function,
    Instance,
    Placed,
    Plain,
    Unknown,
    Value,
)

if TYPE_CHECKING:
    from placefix.interpreter.summaries import Summary


@dataclass(slots=True)
class Substitution:
    frame: Frame
    function: Function
    arguments: Arguments
    summary: Summary
    given: dict[Symbol, Value]

    def __call__(self, value: Value, path: Path) -> Value:
        if type(value) in (Plain, Constant, External):
            return value
        for parameter, unknown_argument in self.summary.values.items():
            if value is unknown_argument:
                return self.given[self.summary.symbols[parameter]]
        if type(value) is Instance:
            return self._fresh_instance(value)
        if not isinstance(value, Placed):
            return Unknown()
        place: Place = ()
        for root in value.place:
            if type(root) is Symbol:
                place = union(place, self._place_of(root))
            elif type(root) is not Origin:
                place = union(place, (root,))
        made = tuple(
            r for r in value.place if type(r) is Origin and r.step is not OriginKind.MODULE
        )
        if made and not self._is_handed_back(value.place):
            self.frame.module.project.entangle(self.frame.run.module, self.function.module)
            origin = functions.result_origin(self.frame, self.arguments, made, value, path)
            origin.arguments = self.given
            place = (*place, origin)
        elif (
            not place
            and (value.place or (not value.proofs and type(value) is Unknown))
            and not self.frame.run.is_program
        ):
            place = self._place_of_arguments()
        result = value.at(place)
        result.proofs = (self.frame.block,) if is_tensor(value, ()) else ()
        return result

    def _is_handed_back(self, place: Place) -> bool:
        """Whether a tensor is given where the function makes one only for want of it."""
        return any(
            type(parameter) is Unknown
            and parameter.is_mixed
            and (symbol := self.summary.symbols[name]) in place
            and is_tensor(self.given[symbol], self.frame.block)
            for name, parameter in self.summary.values.items()
        )

    def _place_of_arguments(self) -> Place:
        given = [leaf for argument in self.given.values() for leaf in leaves(argument)]
        tensors = [leaf for leaf in given if is_tensor(leaf, self.frame.block)]
        roots = (root for leaf in (*tensors, *given) for root in getattr(leaf, "place", ()))
        is_peer = bool(tensors) and not self.summary.leaves_device
        return derived_from(tuple(roots), is_peer=is_peer)

    def _place_of(self, symbol: Symbol) -> Place:
        for candidate in (symbol, *symbol.peers):
            if type(candidate) is Symbol and (value := self.given.get(candidate)) is not None:
                for leaf in leaves(value):
                    if isinstance(leaf, Placed | Instance):
                        return leaf.place
        return ()

    def _fresh_instance(self, made: Instance) -> Value:
        node = self.arguments.node
        if type(node) is not ast.Call or made.call_site is None:
            return Unknown()
        instance = Instance(made.kind, made.cls, CallSite(node, None))
        instance.is_generic, instance.has_weights = made.cls is not None, made.has_weights
        instance.is_module = made.is_module
        if any(type(root) is Origin for root in made.place):
            building.start_on_host(self.frame, instance)
        return instance
