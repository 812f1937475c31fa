"""Classes of the project: their ancestry, and the objects that they build."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import partial

from placefix.interpreter import summaries
from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import Path, map_leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import widened
from placefix.interpreter.library import building, records, unknown
from placefix.interpreter.places import Place, derived_from, device_roots, has_origins, is_chosen
from placefix.interpreter.python import attributes, budget, expressions, functions
from placefix.interpreter.values import (
    CallSite,
    Choice,
    Class,
    Device,
    Distribution,
    External,
    Function,
    Instance,
    Mapping,
    Method,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from placefix.torchapi.ecosystem import MODULE_BASES


def ancestry(cls: Class) -> list[Value]:
    """The class and its bases, near enough to Python's resolution order."""
    if cls.ancestry is None:
        cls.ancestry = [cls]  # also the answer for a class that seems to inherit from itself
        line: list[Value] = []
        for node in cls.node.bases:
            base = expressions.evaluate(
                cls.frame, getattr(node, "value", node) if type(node) is ast.Subscript else node
            )
            line += ancestry(base) if type(base) is Class else [base]
        last_of_each = list(dict.fromkeys(reversed(line)))[::-1]
        cls.ancestry = [cls, *(base for base in last_of_each if base is not cls)]
    return cls.ancestry


def find_member(cls: Class, name: str, after: Class | None = None) -> Value | None:
    line = ancestry(cls)
    for base in line[line.index(after) + 1 :] if after in line else line:
        if type(base) is Class and name in base.members:
            return base.members[name]
    return None


def library_bases(cls: Class) -> list[str]:
    return [base.name for base in ancestry(cls) if type(base) is External]


def is_module_class(cls: Class) -> bool:
    return any(
        base.startswith(("torch.nn.", "torch.jit.")) or base.endswith(MODULE_BASES)
        for base in library_bases(cls)
    )


def is_dataset_class(cls: Class) -> bool:
    return any(base.endswith("Dataset") for base in library_bases(cls))


def instantiate(frame: Frame, cls: Class, arguments: Arguments) -> Value:
    assert isinstance(arguments.node, ast.Call)
    if "typing.NamedTuple" in library_bases(cls):
        return records.build(tuple(_fields(cls)), arguments)
    instance = Instance(cls=cls, call_site=CallSite(arguments.node, None))
    if is_module_class(cls):
        building.start_on_host(frame, instance)
    initialiser = find_member(cls, "__init__")
    if type(initialiser) is not Function:
        _initialise_fields(frame, instance, arguments)
    elif budget.is_worth_following(frame, initialiser, arguments):
        functions.follow(frame, initialiser, arguments.after(instance, None))
    else:
        unknown.hand_over(frame, arguments)
        frame.run.observations.summarised.add((frame.run.entry, initialiser))
        instance.is_generic = True
        instance.has_weights = instance.is_module and template(cls).has_weights
        if any(
            type(value) is Device or getattr(value, "is_device", False) for value, _ in arguments
        ):
            unknown.lose_sight_of(instance)  # it may well place itself
    return instance


def generic_instance(cls: Class, place: Place) -> Instance:
    """An object of the class about which only its `__init__` says anything."""
    instance = Instance(cls=cls)
    instance.is_generic, instance.is_module, instance.place = True, is_module_class(cls), place
    return instance


def template(cls: Class) -> Instance:
    if cls.template is None:
        cls.template = instance = Instance(cls=cls)
        instance.is_module = is_module_class(cls)
        initialiser = find_member(cls, "__init__")
        if type(initialiser) is Function and initialiser.owner is not cls:
            assert initialiser.owner is not None
            cls.template = template(initialiser.owner)
        elif type(initialiser) is Function and initialiser.module.uses_torch:
            summaries.summarise(initialiser, instance)
    return cls.template


def inherit(frame: Frame, instance: Instance, name: str) -> Value | None:
    """What the template's attribute says about the same attribute of a generic instance."""
    assert instance.cls is not None
    built = template(instance.cls).attributes.get(name)
    if built is None:
        return None

    inherited = map_leaves(built, partial(_rebased, frame, instance, name))
    # Other methods may fill a container, so its contents at the end of `__init__` prove nothing.
    if (
        type(inherited) is Sequence
        and inherited.is_list
        and not (inherited.items or inherited.rest)
    ):
        return Sequence(None, attributes.unknown_attribute(instance), is_list=True)
    if type(inherited) is Mapping:
        return Mapping(
            dict(inherited.items), inherited.rest or attributes.unknown_attribute(instance)
        )
    if type(inherited) is Sequence:
        return Sequence(
            inherited.items and list(inherited.items), inherited.rest, inherited.is_list
        )
    return inherited


def _rebased(frame: Frame, instance: Instance, name: str, value: Value, path: Path) -> Value:
    assert instance.cls is not None
    rebase = partial(_rebased, frame, instance, name)
    if type(value) is Choice:
        return Choice(tuple(rebase(option, path) for option in value.options))
    if type(value) is Instance:
        return _stand_in(value, instance, rebase)
    if not isinstance(value, Placed):
        return widened(value)
    if type(value) is Unknown or (has_origins(value.place) and _is_reassigned(instance, name)):
        return attributes.unknown_attribute(instance)
    if has_origins(value.place):
        frame.module.project.entangle(frame.run.module, instance.cls.frame.module)
        return value
    if type(value) is Tensor or type(value) is Distribution:
        return type(value)(derived_from(instance.place), value.rank)
    return Device(derived_from(instance.place)) if type(value) is Device else value


def _stand_in(built: Instance, owner: Instance, rebase: Callable[[Value, Path], Value]) -> Instance:
    copy = Instance(built.kind, built.cls, built.call_site)
    copy.is_module, copy.has_weights = built.is_module, built.has_weights
    copy.may_be_missing, copy.is_generic = built.may_be_missing, built.cls is not None
    if built.stored_as is not None:
        copy.place, copy.stored_as = built.place, built.stored_as
    elif built.is_module:
        copy.owner = owner if owner.is_module else None
        is_placed_by_hand = is_chosen(built.place) and has_origins(owner.place)
        if owner.is_module and not is_placed_by_hand:
            copy.place = owner.place
        else:
            copy.place = device_roots(built.place) or derived_from(owner.place)
    if built.contents is not None:
        copy.contents = map_leaves(built.contents, rebase)
    return copy


def _is_reassigned(instance: Instance, name: str) -> bool:
    """Whether anything but one line of `__init__` may set the attribute."""
    assert instance.cls is not None
    if any(type(find_member(instance.cls, hook)) is Function for hook in ("_apply", "to")):
        return True
    stores = re.compile(rf"\.{name}(\.data)?\s*(:[^=\n]+)?=[^=]|[\"']{name}[\"']")
    for base in ancestry(instance.cls):
        if type(base) is Class:
            file, initialiser = base.frame.file, base.members.get("__init__")
            inside = file.span(initialiser.node) if type(initialiser) is Function else None
            whole = file.span(base.node)
            for store in stores.finditer(file.text, whole.start, whole.end):
                if inside is None or not inside.start <= store.start() < inside.end:
                    return True
    return False


def _fields(cls: Class) -> list[str]:
    return [
        statement.target.id
        for base in reversed(ancestry(cls))
        if type(base) is Class
        for statement in base.node.body
        if type(statement) is ast.AnnAssign and type(statement.target) is ast.Name
    ]


def _initialise_fields(frame: Frame, instance: Instance, arguments: Arguments) -> None:
    """Build a dataclass, or an object whose `__init__` belongs to a library."""
    assert instance.cls is not None
    fields = _fields(instance.cls) if instance.cls.node.decorator_list else []
    if not fields:
        building.initialise_base(frame, instance, arguments)
    for position, name in enumerate(fields):
        if (value := arguments.get(position, name)) is not None:
            instance.attributes[name] = value
        elif arguments.spread:
            instance.attributes[name] = Unknown()
    hook = find_member(instance.cls, "__post_init__")
    if type(hook) is Function and frame.run.is_program:
        functions.call(frame, Method(instance, hook.name, hook), Arguments(arguments.node, []))
