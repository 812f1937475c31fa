"""What a model makes of the parameters, buffers and layers that it is given to keep."""

from __future__ import annotations

import ast
from functools import partial

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import (
    Attribute,
    Model,
    is_with_weights,
    model_around,
    place_of,
)
from placefix.interpreter.operations.escapes import (
    keep_on_host,
    note_registered,
)
from placefix.interpreter.operations.handling import note_surgery
from placefix.interpreter.operations.models import adopt, graft, take_weights_to
from placefix.interpreter.origins import origins_of, was_sent_to_host
from placefix.interpreter.places import (
    backends_of,
    is_chosen,
    is_off_host,
    is_on_host,
    may_be_on_host,
)
from placefix.interpreter.values import (
    NONE,
    OPTIONAL_WEIGHT,
    SOME,
    WEIGHT,
    Mapping,
    Other,
    Sequence,
    Tensor,
    Unknown,
    Value,
    constant_of,
    other_type,
)
from placefix.semantic.definitions import changes_nothing
from placefix.torchapi.operations import TENSOR_ATTRIBUTES


def set_attribute(
    frame: Frame, model: Model, name: str, value: Value, source: ast.expr | None
) -> Value:
    """`nn.Module.__setattr__`, which registers modules and parameters. Returns what is stored."""
    frame.state.has_ties |= is_chosen(model.place) and value in frame.state.parameters[-1:]
    if not frame.context.is_building(model) and not changes_nothing(frame.statement):
        model.registry.reassigned.add(name)
    if isinstance(value, Tensor) and (value.is_parameter or _is_borrowed(value, source)):
        if may_be_on_host(value.place) and is_off_host(model.place) and value.is_parameter:
            if model.cls is None:  # whose `forward` now works wherever that is
                place = value.place if name == "weight" else ()
                take_weights_to(frame, model, place, origins_of(value.place)[0].node)
            return value  # it comes too late for the model's move
        note_registered(value)
        model.registry.parameters.add(name)
        # `if use_gpu: self.w = Parameter(w.cuda())` places it by hand, for both sides.
        placed = model.attributes.get(name, value) if frame.mode.may_be_cpu_path else value
        is_by_hand = is_chosen(place_of(placed)) and frame.run.is_program
        is_by_hand |= bool(frame.branch and backends_of(place_of(placed)))
        if is_by_hand and may_be_on_host(model.place):
            model.learns = True
            return placed
        model.has_weights = model.learns = True
        model.history.is_patched |= frame.context.receiver is not model
        return WEIGHT
    if isinstance(model.contents, Mapping) and name in model.contents.items:
        model.contents.items[name] = value
    if not isinstance(value, Sequence | Mapping):
        adopt(model, value)
    elif source is not None:
        holder = frame.origin(partial(Attribute, owner=model, name=name), source, name)
        holder.is_whole, model.registry.plain_containers[name] = False, holder
    return value


def _is_borrowed(value: Tensor, source: ast.expr | None) -> bool:
    """Whether it is another model's parameter, as in `self.token = encoder.token`."""
    is_whole = isinstance(source, ast.Attribute) and source.attr not in TENSOR_ATTRIBUTES
    return is_whole and is_on_host(value.place) and is_with_weights(value.place)


def register(frame: Frame, model: Model, arguments: Arguments) -> None:
    """`register_buffer`, `register_parameter` and `add_module`."""
    name = constant_of(arguments.get(0, "name"))
    value = arguments.get(1, "tensor", "param", "module") or NONE
    children = [leaf for leaf in leaves(value) if isinstance(leaf, Model)]
    for child in children:
        graft(model, child)
    adopt(model, value)
    if (children or model_around(value)) and isinstance(model.contents, Sequence):
        is_new = children and name not in model.attributes
        earlier = model.contents.items if is_new and frame.run.is_program else None
        model.contents = (
            Sequence(None, Unknown())
            if earlier is None
            else Sequence([*earlier, value], None, True)
        )
    elif children and isinstance(model.contents, Mapping):
        model.contents.items[name or f"<{id(value)}>"] = value
    if not is_chosen(model.place):
        keep_on_host(value)  # until the model moves
        note_registered(value)
    model.has_weights |= isinstance(value, Tensor) and value.is_certain
    if not isinstance(name, str):
        note_surgery(frame, model, value)
        model.registry.has_computed_buffer_names |= not children
        return
    model.registry.add_buffer(name, value)
    stored = value if children else as_buffer(frame, model, value)
    has_rival = not frame.is_unconditional and model.attributes.get(name, WEIGHT) is not WEIGHT
    if stored is WEIGHT and (has_rival or other_type(value) is Other.NONE):
        stored = OPTIONAL_WEIGHT
    model.store(name, stored, is_unconditional=frame.is_unconditional)


def as_buffer(frame: Frame, model: Model, value: Value) -> Value:
    """What the model keeps of it. One that comes after the model's move stays on the host."""
    place = place_of(value)
    is_late = was_sent_to_host(place) or (is_on_host(place) and is_chosen(model.place))
    if is_late or not isinstance(value, Tensor):
        return Unknown()
    may_be_elsewhere = not is_on_host(place) and not frame.context.is_building(model)
    is_placed_by_hand = (is_chosen(place) or may_be_elsewhere) and is_on_host(model.place)
    return Tensor(place, SOME, is_parameter=True) if is_placed_by_hand else WEIGHT
