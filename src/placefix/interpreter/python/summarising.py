"""Walks each function once with unknown arguments, and sums up what that showed."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from placefix.interpreter.contents import leaves
from placefix.interpreter.contexts import Context, Run
from placefix.interpreter.definitions import Function, Variables
from placefix.interpreter.frames import Frame, Mode
from placefix.interpreter.objects import Instance, Loader, Model
from placefix.interpreter.operations.freezing import Freezer
from placefix.interpreter.operations.models import mark_hidden_layers
from placefix.interpreter.places import is_on_host
from placefix.interpreter.proofs import is_only_presumed, is_tensor, was_ever_a_tensor
from placefix.interpreter.python import bodies, suspicions, trainers
from placefix.interpreter.summaries import ClassSummary, FunctionSummary
from placefix.interpreter.values import Placed, Tensor, Unknown, Value

Start = Callable[[Context], Frame]


def summarise(function: Function, start: Start) -> None:
    """Set its summary, and for an `__init__` that of its class."""
    function.summary = FunctionSummary()  # the answer to a recursive call
    module, cls, symbols = function.module, function.owner, bodies.symbols_for(function)
    receiver = bodies.unknown_receiver(function, symbols)
    is_initialiser = cls is not None and cls.members.get("__init__") is function
    if is_initialiser and isinstance(receiver, Instance):
        receiver.place, receiver.is_generic = (), False
    run = Run(module, function, function.is_entry_point, symbols)
    frame = start(Context(run, module, function, None, receiver))
    frame.mode = mode = Mode(may_be_cpu_path=cls is not None and cls.kind.is_dataset)
    parameters = bodies.bind_unknowns(frame, function, symbols)
    frame.notes.unknown_arguments = tuple(parameters.values())
    result = bodies.run_body(frame, function)
    frame.mode = mode
    suspicions.note_results(frame, list(parameters.values()))
    suspicions.note_associates(frame)
    function.summary = _function_summary(frame, parameters, result)
    if cls and is_initialiser and isinstance(receiver, Instance):
        cls.summary = _class_summary(frame, receiver)
        if type(receiver) is Instance and module.role.trains and not frame.machine.is_exhaustive:
            trainers.try_out(frame, receiver, cls)


def _function_summary(frame: Frame, parameters: Variables, result: Value) -> FunctionSummary:
    def named(holds: Callable[[Value], bool]) -> frozenset[str]:
        return frozenset(name for name, value in parameters.items() if holds(value))

    homes = [root for leaf in leaves(result) if isinstance(leaf, Tensor) for root in leaf.place[:1]]
    freezer = Freezer(frame.run, frame.observations.referents, parameters)
    return FunctionSummary(
        freezer.freeze(result),
        keeps=tuple((name, freezer.freeze(value)) for name, value in _kept_on_host(frame)),
        tensors=named(lambda value: is_tensor(value, ())),
        likely_tensors=named(lambda value: isinstance(value, Placed) and was_ever_a_tensor(value)),
        annotated_tensors=named(lambda value: isinstance(value, Tensor)),
        presumed_tensors=named(lambda value: is_only_presumed(value, ())),
        tensors_or_arrays=named(lambda value: isinstance(value, Unknown) and value.may_be_array),
        builds_on=frozenset(n for n, s in frame.run.symbols.items() if s.is_chosen and s in homes),
        returns_loader=any(isinstance(leaf, Loader) for leaf in leaves(result)),
        leaves_device=frame.notes.leaves_device,
    )


def _kept_on_host(frame: Frame) -> Iterator[tuple[str, Value]]:
    if isinstance(model := frame.context.receiver, Model) and model.is_generic:
        for name in frame.notes.kept:
            if isinstance(value := model.attributes.get(name), Tensor) and is_on_host(value.place):
                yield name, value


def _class_summary(frame: Frame, built: Instance) -> ClassSummary:
    model = built if isinstance(built, Model) else Model()
    mark_hidden_layers(model)
    suspicions.note_kept_arguments(frame, model)
    freezer = Freezer(frame.run, frame.observations.referents)
    attributes = tuple((name, freezer.freeze(value)) for name, value in built.attributes.items())
    return ClassSummary(attributes, frozenset(built.always_set), model.has_weights, model.learns)
