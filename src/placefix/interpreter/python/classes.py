"""Calls to the project's own classes."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.definitions import Class, Function, Member
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import CallSite, Instance, Model
from placefix.interpreter.operations import containers, layers
from placefix.interpreter.operations.escapes import hand_over_all, lose_sight_of
from placefix.interpreter.operations.models import pretrained, start_on_host
from placefix.interpreter.python import budget, functions
from placefix.interpreter.values import Unknown, Value, is_device
from placefix.semantic.definitions import attributes_used
from placefix.semantic.signatures import accepts, named_parameters

_MOST_CANDIDATES = 4


def instantiate(frame: Frame, cls: Class, arguments: Arguments) -> Value:
    is_tuple = "typing.NamedTuple" in cls.library_bases
    if is_tuple and not any(isinstance(member, Function) for member in cls.members.values()):
        return containers.record(_fields(cls), arguments)
    instance = (Model if cls.kind.is_model else Instance)(
        cls.kind.methods_of, cls, CallSite(arguments.call)
    )
    if isinstance(instance, Model):
        start_on_host(frame, instance)
    elif frame.run.is_program and cls.method("to") and instance.call_site:
        instance.call_site.snapshot = frame.snapshot()
    initialiser = cls.method("__init__")
    if initialiser is None:
        _initialise_fields(frame, instance, cls, arguments)
    elif budget.is_worth_following(frame, initialiser, arguments):
        functions.follow(frame, initialiser, arguments.after(instance))
    else:
        hand_over_all(frame, arguments)
        frame.observations.summarised.add((frame.run.entry, initialiser))
        instance.is_generic = True
        if isinstance(instance, Model):
            built = frame.machine.class_summary(cls)
            # A test is not followed into the model, whose buffers may be scalars or placeholders.
            is_sure = built.learns or not frame.run.module.role.is_test
            instance.has_weights = built.has_weights and is_sure
        is_told = "device" in arguments.keywords or any(is_device(value) for value, _ in arguments)
        if is_told or (frame.run.is_program and "cuda" in attributes_used(initialiser.node)):
            lose_sight_of(instance)  # it may well place itself
    return instance


def fitting(frame: Frame, callee: Member, arguments: Arguments) -> list[Class]:
    """The few models that a computed name can mean, since nothing else takes these keywords."""
    if not frame.run.is_program or not arguments.keywords or arguments.spread:
        return []
    members = dict.fromkeys(frame.machine.members(frame.context.module, callee.module))
    found = [one for one in members if _takes(one, arguments)]
    models = [one for one in found if isinstance(one, Class) and one.kind.is_model]
    signatures = filter(None, map(_signature_of, models))
    names = {parameter.arg for one in signatures for parameter in named_parameters(one)}
    is_telling = names.issuperset(arguments.keywords) and len(models) <= _MOST_CANDIDATES
    return models if models == found and is_telling else []


def _takes(definition: Value, arguments: Arguments) -> bool:
    count = len(arguments.positional) + isinstance(definition, Class)
    signature = _signature_of(definition)
    return signature is not None and accepts(signature, count, arguments.keywords)


def _signature_of(definition: Value) -> ast.arguments | None:
    function = definition.method("__init__") if isinstance(definition, Class) else definition
    return function.node.args if isinstance(function, Function) else None


def from_pretrained(frame: Frame, cls: Class, arguments: Arguments) -> Model:
    """A library's constructor, which one of the project's models inherits."""
    model = pretrained(frame, "", arguments)
    model.cls, model.is_generic = cls, True
    return model


def _fields(cls: Class) -> tuple[str, ...]:
    return tuple(
        statement.target.id
        for base in reversed(cls.lineage)
        for statement in base.node.body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    )


def _initialise_fields(frame: Frame, instance: Instance, cls: Class, arguments: Arguments) -> None:
    """Build a dataclass, or an object whose `__init__` belongs to a library."""
    has_fields = cls.node.decorator_list or "typing.NamedTuple" in cls.library_bases
    fields = _fields(cls) if has_fields else ()
    if not fields and isinstance(instance, Model):
        layers.initialise(frame, instance, arguments)
    elif not fields and not frame.machine.libraries.call_method(
        frame, instance, "__init__", arguments
    ):
        hand_over_all(frame, arguments)
    for position, name in enumerate(fields):
        if value := arguments.get(position, name) or (arguments.spread and Unknown()):
            instance.attributes[name] = value
    if frame.run.is_program and (hook := cls.method("__post_init__")):
        functions.call(frame, hook, Arguments(arguments.node, [(instance, None)]))
