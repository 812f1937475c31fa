"""The standard library."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments, Partial, indirect
from placefix.interpreter.contents import leaves
from placefix.interpreter.definitions import Function
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import join, join_all
from placefix.interpreter.objects import Instance, Model, Product, models_in, place_of
from placefix.interpreter.operations import containers
from placefix.interpreter.operations.escapes import models_among
from placefix.interpreter.operations.iteration import item_of, pass_through
from placefix.interpreter.operations.models import copy_of
from placefix.interpreter.origins import Argument, through
from placefix.interpreter.overlay import Overlay, constant
from placefix.interpreter.places import is_chosen, may_be_on_host
from placefix.interpreter.values import (
    NONE,
    NUMBER,
    Constant,
    Device,
    Mapping,
    Placed,
    Plain,
    RecordType,
    Sequence,
    Tensor,
    Unknown,
    Value,
    constant_of,
    external,
)
from placefix.overlays.builtins import make_dict, make_list


def _deep_copy(frame: Frame, _name: str, arguments: Arguments) -> Value:
    """This is how target, teacher and averaged models are made."""
    original = arguments.get(0)
    if not isinstance(original, Product) and (models := models_in(original)):
        return join_all(copy_of(frame, model, arguments) for model in models) or Unknown()
    if type(original) is Instance and original.cls and frame.run.is_program:
        return _with_copied_models(frame, original, arguments)
    if isinstance(original, Mapping) and isinstance(original.rest, Tensor) and not original.items:
        return Mapping({}, original.rest.at(original.rest.place))  # a state dict
    return original.at(original.place) if isinstance(original, Placed) else Unknown()


def _with_copied_models(frame: Frame, original: Instance, arguments: Arguments) -> Value:
    """An agent, say. What else it holds is not followed."""
    if not any(map(models_in, original.attributes.values())):
        return Unknown()
    made = Instance(original.kind, original.cls, always_set=set(original.always_set))
    for name, value in original.attributes.items():
        is_simple = isinstance(value, Constant | Plain | Device)
        held = arguments.with_positional([(value if models_in(value) else NONE, None)])
        made.attributes[name] = value if is_simple else _deep_copy(frame, "", held)
    return made


def _shallow_copy(_frame: Frame, _name: str, arguments: Arguments) -> Value | None:
    """That of a model shares its weights, and so moves with it."""
    original = arguments.get(0)
    holds_one = isinstance(original, Unknown) and original.is_options and models_among(original)
    return original if holds_one or isinstance(original, Model) else None


def _named_tuple(_frame: Frame, _name: str, arguments: Arguments) -> Value:
    given = [constant_of(leaf) for leaf in leaves(arguments.get(1) or NONE)]
    if not all(isinstance(name, str) for name in given):
        return Unknown()
    return RecordType(tuple(" ".join(map(str, given)).replace(",", " ").split()))


def _ordered_dict(frame: Frame, name: str, arguments: Arguments) -> Value:
    made = make_dict(frame, name, arguments)
    made.is_of_a_subclass = True
    return made


def _default_dict(_frame: Frame, _name: str, arguments: Arguments) -> Value:
    factory = arguments.get(0)
    match factory:
        case Function(ast.Lambda(_, ast.Constant(None))):
            return Mapping({}, NONE, is_of_a_subclass=True)
    makes_lists = factory is external("builtins.list")
    default = Sequence(None, None, is_list=True) if makes_lists else Unknown()
    return Mapping({}, default, is_of_a_subclass=True)


def _namespace(_frame: Frame, name: str, arguments: Arguments) -> Value:
    return Instance(name, attributes={key: value for key, (value, _) in arguments.keywords.items()})


def _field(frame: Frame, _name: str, arguments: Arguments) -> Value:
    if factory := arguments.get(None, "default_factory"):
        made = frame.call(factory, indirect(arguments.node))
        return made if isinstance(made, Device) else Unknown()  # the rest is made anew each time
    return arguments.get(None, "default") or Unknown()


def _partial(frame: Frame, _name: str, arguments: Arguments) -> Value | None:
    if not frame.run.is_program or not arguments.positional:
        return None
    for key, (value, node) in arguments.keywords.items():
        if isinstance(value, Tensor) and node and may_be_on_host(value.place):
            passed = value.at(through(frame.origin(Argument, node), value.place))
            arguments.keywords[key] = passed, node
    return Partial(arguments.positional[0][0], arguments)


def _reduce(frame: Frame, _name: str, arguments: Arguments) -> Value | None:
    """One step stands for all, as one pass does for a loop."""
    match [value for value, _ in arguments.positional]:
        case [Function() as step, items, *first]:
            item = item_of(frame, items, arguments.node)
            start = first[0] if first else item
            result = frame.call(step, indirect(arguments.node, start, item))
            # With no items it gives its start.
            return result if isinstance(start, Placed) else join(start, result)
    return None


def _pickle(_frame: Frame, _name: str, arguments: Arguments) -> Value | None:
    """A file that holds device tensors anyway loses nothing by one more."""
    saved = leaves(arguments.get(0, "obj") or NONE)
    return NONE if any(is_chosen(place_of(leaf)) for leaf in saved) else None


def _chain(frame: Frame, _name: str, arguments: Arguments) -> Value:
    items = (item_of(frame, value, node or arguments.node) for value, node in arguments.positional)
    return Unknown() if arguments.spread else Sequence(None, join_all(items))


def _shuffle(_frame: Frame, _name: str, arguments: Arguments) -> Value | None:
    if not isinstance(items := arguments.get(0), Sequence):
        return None
    containers.reorder(items)
    return NONE


def _choice(frame: Frame, _name: str, arguments: Arguments) -> Value:
    return item_of(frame, arguments.get(0, "population") or NONE, arguments.node)


OVERLAY = Overlay(
    {
        "copy.deepcopy": _deep_copy,
        "copy.copy": _shallow_copy,
        "collections.namedtuple": _named_tuple,
        "collections.defaultdict": _default_dict,
        "collections.Counter": lambda *_: Mapping({}, NUMBER, is_of_a_subclass=True),
        "collections.OrderedDict": _ordered_dict,
        "collections.deque": make_list,
        "types.SimpleNamespace argparse.Namespace": _namespace,
        "dataclasses.field": _field,
        "functools.partial": _partial,
        "functools.reduce": _reduce,
        "itertools.chain": _chain,
        "itertools.cycle itertools.islice": pass_through,
        "random.shuffle": _shuffle,
        "random.choice": _choice,
        "random.sample random.choices": lambda *call: Sequence(
            None, _choice(*call), True, is_subset=True
        ),
        "typing.cast": lambda _frame, _name, arguments: arguments.get(1),
        "pickle.dump": _pickle,
        "math.*": constant(NUMBER),
    }
)
