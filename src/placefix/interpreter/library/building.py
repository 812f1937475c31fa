"""Builds modules, parameters and optimizers."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import keep_on_host, leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.library import containers, families, moves, unknown
from placefix.interpreter.places import (
    OriginKind,
    device_roots,
    has_origins,
    origins_of,
)
from placefix.interpreter.python import classes
from placefix.interpreter.values import (
    FALSE,
    NONE,
    CallSite,
    Instance,
    Mapping,
    Placed,
    Sequence,
    Tensor,
    Unknown,
)
from placefix.torchapi import layers


def start_on_host(frame: Frame, module: Instance) -> None:
    assert module.call_site is not None
    module.is_module = True
    if frame.run.default_place:
        module.place = frame.run.default_place
        return
    origin = frame.new_origin(OriginKind.MODULE, module.call_site.node)
    origin.owner, module.call_site.snapshot, module.place = module, origin.snapshot, (origin,)


def build(frame: Frame, name: str, arguments: Arguments) -> Instance:
    """A module from `torch.nn`."""
    assert type(arguments.node) is ast.Call
    layer, short = Instance(name, call_site=CallSite(arguments.node, None)), name.rpartition(".")[2]
    layer.is_module = True
    weights = [value for value, _ in arguments if type(value) is Tensor and value.rank != 0]
    if short in layers.CONTAINERS or short in layers.PARALLEL_WRAPPERS:
        start_on_host(frame, layer)
        initialise_base(frame, layer, arguments, short)
    elif short in layers.WITH_WEIGHTS or (weights and short in layers.WEIGHTED_LOSSES):
        layer.has_weights = True
        device = arguments.operand(None, "device")
        if device is not None and device[0] is not NONE:
            layer.place = moves.place_named(frame, *device)
        elif weights and not has_origins(weights[0].place):
            layer.place = weights[0].place
        elif not arguments.spread or not any(type(s) is not Sequence for s in arguments.spread):
            start_on_host(frame, layer)
        is_plain = any(arguments.get(None, key) is FALSE for key in layers.AFFINE_KEYWORDS)
        keeps_statistics = arguments.get(None, "track_running_stats") is not FALSE
        layer.has_weights = not is_plain or ("BatchNorm" in short and keeps_statistics)
        layer.learns = not is_plain and short not in layers.WEIGHTED_LOSSES
    if (reduction := arguments.get(None, "reduction")) is not None:
        layer.attributes["reduction"] = reduction
    return layer


def build_pretrained(frame: Frame, name: str, arguments: Arguments) -> Instance:
    assert type(arguments.node) is ast.Call
    model = Instance(name, call_site=CallSite(arguments.node, None))
    model.is_module = model.has_weights = model.learns = True
    places_itself = any(
        "device" in key or "load_in" in key or "quant" in key for key in arguments.keywords
    )
    if not places_itself and not arguments.spread:
        start_on_host(frame, model)
    return model


def initialise_base(frame: Frame, module: Instance, arguments: Arguments, kind: str = "") -> None:
    """The `__init__` of a library class, for its own objects or for those of a subclass."""
    if module.cls is not None:
        bases = classes.library_bases(module.cls)
        kind = next((base.rpartition(".")[2] for base in bases if base.startswith("torch.nn.")), "")
        module.has_weights |= kind in layers.WITH_WEIGHTS
    if kind in layers.PARALLEL_WRAPPERS:
        module.contents = inner = arguments.get(0, "module")
        if type(inner) is Instance:
            inner.owner = module
            # With one GPU, DataParallel moves the module itself.
            families.relocate(
                frame,
                module,
                device_roots(inner.place) or moves.default_gpu(frame, is_spelt_out=False),
                arguments,
            )
        return
    if kind not in layers.CONTAINERS:
        unknown.hand_over(frame, arguments)
        return
    given = [value for value, _ in arguments.positional]
    if kind.startswith("Parameter"):
        keep_on_host(Sequence(given))
        module.has_weights = module.learns = True
        module.contents = (
            Mapping({}, Unknown()) if kind.endswith("Dict") else Sequence(None, Unknown())
        )
    elif len(given) == 1 and type(given[0]) is Mapping:
        module.contents = given[0]
    elif len(given) == 1 and kind != "Sequential":
        module.contents = containers.to_list(frame, given[0], arguments.node)
    else:
        module.contents = Mapping({}) if kind.endswith("Dict") else Sequence(given, is_list=True)
        for spread in arguments.spread:
            if type(module.contents) is Sequence:
                containers.extend(frame, module.contents, spread, arguments.node)
    families.adopt_contents(module)


def make_parameter(frame: Frame, arguments: Arguments) -> Tensor:
    data = arguments.get(0, "data") or NONE
    place = data.place if isinstance(data, Placed) else ()
    is_free_standing = (
        frame.run.is_program
        and getattr(frame.statement, "value", None) is arguments.node
        and type(frame.statement) is ast.Assign
        and not any(caller.receiver for caller in frame.stack())
    )
    if not is_free_standing:
        keep_on_host(data)  # its module's `.to()` will move it
        place = device_roots(place)
    parameter = Tensor(place, getattr(data, "rank", None))
    parameter.is_parameter = True
    return parameter


def build_optimizer(frame: Frame, name: str, arguments: Arguments) -> Instance:
    assert type(arguments.node) is ast.Call
    optimizer = Instance(name, call_site=CallSite(arguments.node, frame.snapshot()))
    optimizer.contents = parameters = arguments.get(0, "params") or NONE
    for leaf in leaves(parameters):
        for origin in origins_of(getattr(leaf, "place", ())):
            if origin.step is OriginKind.MODULE and origin.owner is not None:
                origin.owner.optimizers += (optimizer,)
    return optimizer
