"""Sends a call to a library function on to the code that knows it."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import cache

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import join_all
from placefix.interpreter.library import (
    building,
    builtin_calls,
    copies,
    creation,
    distributions,
    host,
    iteration,
    loaders,
    meetings,
    moves,
    records,
    tensors,
    unknown,
)
from placefix.interpreter.places import OriginKind, has_origins
from placefix.interpreter.proofs import is_tensor
from placefix.interpreter.python import calls
from placefix.interpreter.values import (
    NONE,
    NUMBER,
    SHAPE,
    SOME,
    TRUE,
    CallSite,
    Device,
    Instance,
    IterableWrapper,
    Mapping,
    Partial,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from placefix.torchapi import creation as creators
from placefix.torchapi import ecosystem, operations
from placefix.torchapi.layers import builds_pretrained_model

Handler = Callable[[Frame, str, Arguments], Value]


def call_library(frame: Frame, name: str, arguments: Arguments) -> Value:
    if type(arguments.node) is not ast.Call:  # such as a library function given as `collate_fn`
        return unknown.call(frame, NONE, arguments)
    handler, known_as = _route(name)
    return handler(frame, known_as, arguments)


@cache
def _route(name: str) -> tuple[Handler, str]:
    namespace, _, short = name.rpartition(".")
    if handler := _by_name().get(name):
        return handler, name
    if namespace == "builtins":
        return builtin_calls.call_builtin, short
    if name.partition(".")[0] in ecosystem.HOST_LIBRARIES:
        return host.call_library, name
    if name.startswith("torch."):
        return _route_torch(name, namespace, short)
    if builds_pretrained_model(name):
        return building.build_pretrained, name
    if ecosystem.PROGRESS_BARS.fullmatch(name) or name in ("itertools.cycle", "itertools.islice"):
        return _stream, name
    if name.startswith("torch_xla.") and short in ("MpDeviceLoader", "ParallelLoader"):
        return _stream, name
    if name.startswith(ecosystem.KEEPS_DEVICE) and short not in ("to_tensor", "to_pil_image"):
        return _keep_device, name
    if namespace == "math":
        return (lambda *_: NUMBER), name
    return (_object if short[:1].isupper() else _unknown), name


def _route_torch(name: str, namespace: str, short: str) -> tuple[Handler, str]:
    if name in creators.FACTORIES:
        return creation.factory, name
    if name in creators.LEGACY_CONSTRUCTORS or name in creators.LEGACY_CUDA_CONSTRUCTORS:
        return creation.legacy, name
    if name in creators.FROM_HOST_MEMORY:
        return _from_host_memory, name
    if name.startswith("torch.distributions."):
        return distributions.call_function, name
    if namespace == "torch.nn.utils.rnn":
        return host.pack, short
    if namespace in ("torch.nn.init", "torch.nn.utils", "torch.nn.utils.parametrizations"):
        return (_unknown if short.endswith("vector") else _first_argument), name
    if name.startswith("torch.nn.") and short[0].isupper():
        return building.build, name
    if name.startswith("torch.optim.") and "scheduler" not in name and short[0].isupper():
        return building.build_optimizer, name
    if name.startswith("torch.utils.data.") and short.endswith(("Dataset", "Subset", "_split")):
        return (lambda _, name, arguments: loaders.build_dataset(name, arguments)), name
    if short in ("no_grad", "inference_mode", "autocast") or short[0].isupper():
        return _object, name
    if namespace in operations.NAMESPACES:
        return tensors.call_function, short
    return _unknown, name


def _unknown(frame: Frame, name: str, arguments: Arguments) -> Value:
    for value, _ in arguments if not name.startswith("torch") else ():
        unknown.lose_sight_of(value)
    return unknown.call(frame, NONE, arguments)


def _object(frame: Frame, name: str, arguments: Arguments) -> Value:
    assert type(arguments.node) is ast.Call
    unknown.hand_over(frame, arguments)
    is_followed = name.startswith(("torch.", "torchvision.", "torchaudio.", "torch_xla."))
    return Instance(name, call_site=CallSite(arguments.node, None)) if is_followed else Unknown()


def _first_argument(_frame: Frame, name: str, arguments: Arguments) -> Value:
    if "clip_grad" in name:
        weight = next(leaves(arguments.get(0) or NONE), NONE)
        return Tensor(getattr(weight, "place", ()), 0)
    return arguments.get(0, "data", "tensor", "module", "model") or Unknown()


def _from_host_memory(frame: Frame, _name: str, arguments: Arguments) -> Value:
    return Tensor(creation.on_host(frame, OriginKind.CONVERSION, arguments), SOME)


def _keep_device(frame: Frame, _name: str, arguments: Arguments) -> Value:
    first = arguments.positional[:1]
    result = meetings.combine(frame, arguments.node, meetings.tensors_among(first))
    result.rank, result.certain = SOME, bool(first) and is_tensor(first[0][0], frame.block)
    return result


def _stream(frame: Frame, name: str, arguments: Arguments) -> Value:
    assert type(arguments.node) is ast.Call
    source = arguments.get(0, "iterable", "loader")
    stream = IterableWrapper(name, arguments.node, [source] if source else [])
    if name.startswith("torch_xla."):
        stream.place = moves.accelerator("xla").place
    return stream


def _gradients(frame: Frame, _name: str, arguments: Arguments) -> Value:
    given = filter(None, (arguments.operand(0, "outputs"), arguments.operand(2, "grad_outputs")))
    outputs = meetings.combine(frame, arguments.node, meetings.tensors_among(given))
    inputs = next(leaves(arguments.get(1, "inputs") or NONE), NONE)
    place = getattr(inputs, "place", ()) or outputs.place
    has_graph = arguments.constant("create_graph") is True
    return Sequence(None, Tensor(place, getattr(inputs, "rank", None), has_graph))


def _checkpoint(frame: Frame, _name: str, arguments: Arguments) -> Value:
    inner = Arguments(arguments.node, arguments.positional[1:])
    inner.spread, inner.is_indirect = arguments.spread, True
    return calls.call(frame, arguments.get(0) or NONE, inner)


def _normal(frame: Frame, name: str, arguments: Arguments) -> Value:
    """With a size, `torch.normal` is a factory."""
    if arguments.get(2, "size") is None:
        return tensors.call_function(frame, "normal", arguments)
    return creation.factory(frame, name, arguments)


def _field(frame: Frame, _name: str, arguments: Arguments) -> Value:
    if factory := arguments.get(None, "default_factory"):
        made = calls.call(frame, factory, indirect(arguments.node))
        return made if type(made) is Device else Unknown()  # anything else is made anew each time
    return arguments.get(None, "default") or Unknown()


def _random_sample(frame: Frame, _name: str, arguments: Arguments) -> Value:
    item = iteration.item_of(frame, arguments.get(0, "population") or NONE, arguments.node)
    return Sequence(None, item, is_list=True)


def _chain(frame: Frame, _name: str, arguments: Arguments) -> Value:
    items = (
        iteration.item_of(frame, value, node or arguments.node)
        for value, node in arguments.positional
    )
    return Unknown() if arguments.spread else Sequence(None, join_all(items))


def _partial(frame: Frame, name: str, arguments: Arguments) -> Value:
    if not frame.run.is_program or not arguments.positional:
        return _unknown(frame, name, arguments)
    for key, (value, node) in arguments.keywords.items():
        if type(value) is Tensor and node and has_origins(value.place):
            passed = value.at(frame.passing(OriginKind.ARGUMENT, node, value.place))
            arguments.keywords[key] = passed, node
    return Partial(arguments.positional[0][0], arguments)


def _namespace(_frame: Frame, name: str, arguments: Arguments) -> Value:
    settings = Instance(name)
    settings.attributes = {key: value for key, (value, _) in arguments.keywords.items()}
    return settings


def _default_dict(_frame: Frame, _name: str, arguments: Arguments) -> Value:
    makes_lists = getattr(arguments.get(0), "name", "") == "builtins.list"
    return Mapping({}, Sequence(None, None, is_list=True) if makes_lists else Unknown())


def _each(handler: Handler, text: str) -> dict[str, Handler]:
    return dict.fromkeys(text.split(), handler)


@cache
def _by_name() -> dict[str, Handler]:
    return {
        "torch.device": lambda frame, _, arguments: moves.make_device(frame, arguments),
        "torch.load": lambda frame, _, arguments: creation.load(frame, arguments),
        "torch.autograd.grad": _gradients,
        "torch.normal": _normal,
        "itertools.chain": _chain,
        "functools.partial": _partial,
        "dataclasses.field": _field,
        "collections.namedtuple": lambda _frame, _, arguments: records.define(arguments),
        "random.choice": lambda frame, _, a: iteration.item_of(frame, a.get(0) or NONE, a.node),
        **_each(_random_sample, "random.sample random.choices"),
        "torch.Size": lambda *_: SHAPE,
        "torch.utils.checkpoint.checkpoint": _checkpoint,
        "copy.deepcopy": lambda frame, _, arguments: copies.deep_copy(frame, arguments),
        "collections.defaultdict": _default_dict,
        "collections.OrderedDict": lambda frame, _, a: builtin_calls.call_builtin(frame, "dict", a),
        "collections.deque": lambda frame, _, a: builtin_calls.call_builtin(frame, "list", a),
        "typing.cast": lambda _frame, _, arguments: arguments.get(1) or Unknown(),
        "torch.accelerator.current_accelerator": lambda *_: moves.accelerator("cuda"),
        "torch.cuda.current_device": lambda *_: moves.accelerator("cuda"),
        "torchvision.transforms.functional.to_tensor": _from_host_memory,
        **_each(
            lambda frame, _, a: creation.save(frame, a),
            "torch.save torch_xla.core.xla_model.save",
        ),
        **_each(_namespace, "types.SimpleNamespace argparse.Namespace"),
        **_each(moves.set_default, "torch.set_default_device torch.set_default_tensor_type"),
        **_each(lambda *_: TRUE, "torch.cuda.is_available torch.accelerator.is_available"),
        **_each(
            lambda *_: moves.accelerator("xla"),
            "torch_xla.device torch_xla.core.xla_model.xla_device",
        ),
        **_each(
            lambda frame, _, a: building.make_parameter(frame, a),
            "torch.nn.Parameter torch.nn.parameter.Parameter torch.nn.Buffer",
        ),
        **_each(
            lambda frame, _, arguments: loaders.build_loader(frame, arguments),
            "torch.utils.data.DataLoader torch.utils.data.dataloader.DataLoader",
        ),
        **_each(
            _first_argument,
            """torch.autograd.Variable torch.autograd.variable.Variable
            torch.compile torch.jit.script""",
        ),
    }
