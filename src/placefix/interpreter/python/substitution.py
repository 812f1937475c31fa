"""Answers a call from its function's summary."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from placefix.interpreter import summaries
from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import Keys, leaves
from placefix.interpreter.definitions import Function, Variables
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import (
    CallSite,
    Instance,
    Model,
    Weights,
    is_moved_model,
    place_of,
)
from placefix.interpreter.operations import freezing
from placefix.interpreter.operations.escapes import hand_over
from placefix.interpreter.operations.models import start_on_host
from placefix.interpreter.operations.unmoved import place_of_weights
from placefix.interpreter.origins import Origin, Result, through
from placefix.interpreter.places import Place, derived_from, device_roots, union
from placefix.interpreter.proofs import (
    is_tensor,
    presume,
    presume_tensor,
    prove_tensor_or_array,
    rule_out_number,
)
from placefix.interpreter.summaries import FunctionSummary, PlacedSummary
from placefix.interpreter.values import NONE, Other, Placed, Unknown, Value, is_device


def result_origin(
    frame: Frame, arguments: Arguments, made: Place, value: Placed, keys: Keys
) -> Result:
    """Where the host tensors that a callee made come back to its caller."""
    origin = frame.origin(Result, arguments.node, keys)
    through(origin, made)
    origin.is_indirect |= arguments.is_indirect
    told = (root for given, _ in arguments if is_device(given) for root in place_of(given))
    origin.ignores_its_device |= not set(device_roots(value.place)).isdisjoint(told)
    is_one_tensor = (isinstance(value, Unknown) or value.is_certain) and not keys
    origin.is_whole = is_one_tensor and not arguments.is_indirect
    origin.is_whole &= frame.caller is None or not _only_forwards(arguments.node)
    return origin


def _only_forwards(call: ast.expr) -> bool:
    """`job(*args, **kwargs)`, in a wrapper whose other jobs may return anything."""
    match call:
        case ast.Call(_, [ast.Starred()], [ast.keyword(None)]):
            return True
    return False


@dataclass(slots=True)
class Substitution:
    frame: Frame
    function: Function
    summary: FunctionSummary
    arguments: Arguments
    given: Variables  # by parameter

    def apply(self) -> Value:
        receiver, is_on_device = self._receiver, self._is_of_a_moved_model
        for name, value in self.given.items():
            if name in self.summary.tensors and name not in self.summary.presumed_tensors:
                rule_out_number(value, self.frame.branch)
            if isinstance(value, Unknown):
                self._learn_about(value, name)
            if value is not receiver and not (is_on_device and isinstance(value, Placed)):
                hand_over(self.frame, value)
        if self.summary.result is NONE:
            return Unknown()  # an override may well return something
        return freezing.thaw(self.summary.result, self._leaf)

    @property
    def _receiver(self) -> Value | None:
        return self.arguments.get(0) if self.function.takes_a_receiver else None

    @property
    def _is_of_a_moved_model(self) -> bool:
        """Which wants its inputs on its device, and leaves its outputs there."""
        return is_moved_model(self._receiver)

    @property
    def _referents(self) -> list[freezing.Referent]:
        return self.frame.machine.observations_of(self.function.module).referents

    def _learn_about(self, argument: Unknown, parameter: str) -> None:
        summary = self.summary
        argument.may_be_array |= parameter in summary.tensors_or_arrays
        may_be_none = parameter in summary.annotated_tensors and argument.is_tensor_or_none
        if parameter not in summary.tensors or may_be_none:
            return
        if parameter not in summary.presumed_tensors:
            prove_tensor_or_array(argument, self.frame.branch)
        elif argument.alternative is not Other.ARRAY:
            presume(argument, self.frame.branch)
            presume_tensor(argument, self.frame.branch)

    def _leaf(self, summary: summaries.ValueSummary, keys: Keys) -> Value:
        match summary:
            case Value():
                return summary
            case summaries.Passed(parameter):
                return self.given[parameter]
            case PlacedSummary():
                return self._placed(summary, keys)
            case summaries.InstanceSummary():
                return self._instance(summary)
        return Unknown()

    def _placed(self, summary: PlacedSummary, keys: Keys) -> Value:
        value, frame = freezing.thaw_placed(summary, ()), self.frame
        for root in summary.place.roots:
            value.place = union(value.place, self._place_of(root))
        is_mixed = self._is_of_a_moved_model and device_roots(value.place)
        if is_mixed or any(not isinstance(root, str) for root in summary.place.roots):
            value.place = device_roots(value.place)  # it moves its argument where there is a GPU
        origins = (freezing.referent(self._referents, one, Origin) for one in summary.place.origins)
        made = tuple(origin for origin in origins if not isinstance(origin, Weights))
        made = () if frame.state.default_place else made
        is_somewhere = summary.place != summaries.PlaceSummary()
        is_opaque = summary.kind is Unknown and not summary.was_tensor
        if made and not self._returns_a_given_tensor(summary):
            frame.machine.note_dependence(frame.run.module, self.function.module)
            origin = result_origin(frame, self.arguments, made, value, keys)
            origin.arguments = {name: place_of(given) for name, given in self.given.items()}
            value.place = (*value.place, origin)
        elif not value.place and not frame.run.is_program and (is_somewhere or is_opaque):
            is_told_where = not self.summary.builds_on.isdisjoint(summary.place.roots)
            value.place = () if is_told_where else self._beside_arguments()
        return value

    def _returns_a_given_tensor(self, summary: PlacedSummary) -> bool:
        """Whether it converts only what is no tensor yet, and this call passes a tensor."""
        converted = self.summary.tensors_or_arrays.intersection(summary.place.roots)
        return any(is_tensor(self.given[name], self.frame.branch) for name in converted)

    def _beside_arguments(self) -> Place:
        given = [leaf for argument in self.given.values() for leaf in leaves(argument)]
        tensors = [leaf for leaf in given if is_tensor(leaf, self.frame.branch)]
        roots = tuple(root for leaf in (*tensors, *given) for root in place_of(leaf))
        return derived_from(roots, is_peer=bool(tensors) and not self.summary.leaves_device)

    def _place_of(self, root: str | summaries.AcceleratorSummary) -> Place:
        if not isinstance(root, str):
            return (freezing.thaw_accelerator(root, self.frame.conditional_use()),)
        placed = (v for v in leaves(self.given[root]) if isinstance(v, Placed | Instance))
        first = next(placed, None)
        return place_of_weights(first) if isinstance(first, Model) else place_of(first)

    def _instance(self, summary: summaries.InstanceSummary) -> Value:
        node = self.arguments.node
        if not isinstance(node, ast.Call) or summary.call_site is None:
            return Unknown()
        made = freezing.thaw_instance(summary, self._referents)
        made.call_site = CallSite(node)
        if isinstance(made, Model) and summary.place.origins:
            start_on_host(self.frame, made)
        return made
