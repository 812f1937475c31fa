"""What a program saves, and what it does with what it loads."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.objects import Instance
from placefix.interpreter.places import device_roots
from placefix.interpreter.values import Constant, Mapping, Plain, Sequence, Tensor, Unknown
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import (
    argument,
    attribute_name,
    is_store,
    method_of,
    receiver_of,
    same_code,
)
from placefix.semantic.scopes import identifier, loads, mentions
from placefix.semantic.search import reachable
from placefix.training.cuda_code import library_calls
from placefix.training.devices import XM
from placefix.training.program import Program
from placefix.training.sources import alternatives
from placefix.training.tensors import is_module, is_on_device
from placefix.training.ties import library_inside
from placefix.training.variables import aliases, definitions, is_shared
from placefix.training.work import is_optimizer

_ADDING = ("update", "setdefault", "append", "extend")
_DICT_METHODS = {"get", "items", "keys", "values", "pop", "update", "copy", "setdefault"}


def _parts(program: Program, whole: ast.expr) -> Iterator[ast.expr]:
    """The expressions that an object is put together from."""

    def items(node: ast.expr) -> list[ast.expr]:
        match node:
            case ast.Dict(_, found) | ast.List(found) | ast.Tuple(found):
                return found
        return definitions(program, node) or []

    return reachable([whole], items)


def holds_module(program: Program, node: ast.expr) -> bool:
    return any(is_module(program, part) for part in _parts(program, node))


def may_hold_device_tensors(program: Program, node: ast.expr) -> bool:
    parts = () if is_cpu_copy(program, node) else _parts(program, node)
    return any(_may_be_or_hold_one(program, part) for part in parts)


def _may_be_or_hold_one(program: Program, part: ast.expr) -> bool:
    if isinstance(part, ast.DictComp):
        return method_of(part.value) != "cpu"
    if method_of(part) == "tolist":
        return False
    if method_of(part) == "state_dict" or _is_filled_later(program, part):
        return True
    is_opaque = any(isinstance(value, Unknown | Instance) for value in program.values(part))
    return is_opaque or is_on_device(program, part) or holds_device_tensors(program, part)


def is_cpu_copy(program: Program, node: ast.expr) -> bool:
    """Whether a function of the program has fetched its tensors from XLA."""
    called = (name for f in program.callees(node) for name in library_calls(program, f))
    return f"{XM}._maybe_convert_to_cpu" in called


def is_plain_state(program: Program, node: ast.expr) -> bool:
    """Whether it is only dictionaries, lists, numbers, text and tensors, which `xm.save` keeps."""
    return all(_is_plain(program, part) for part in _parts(program, node))


def _is_plain(program: Program, part: ast.expr) -> bool:
    if owner := receiver_of(part, "state_dict"):
        return is_module(program, owner) or is_optimizer(program, owner)
    if _is_filled_later(program, part):
        return False
    if isinstance(part, ast.Dict | ast.List) or definitions(program, part):
        return True
    values = program.values(part)
    return bool(values) and all(
        isinstance(value, Plain | Constant) or (type(value) is Tensor and not value.is_parameter)
        for value in values
    )


def _is_filled_later(program: Program, container: ast.expr) -> bool:
    uses = loads(program, container) if isinstance(container, ast.Name) else []
    users = (program.parent[use] for use in uses)
    return any(is_store(user) or attribute_name(user) in _ADDING for user in users)


def models_saved_by_library(program: Program) -> Iterator[tuple[ast.Call, ast.expr]]:
    """Each `model.save_pretrained(...)` of a model that may be on the device, and the model.

    A method of the program's own is like it if it writes a file and asks for tensors' addresses.
    """
    asking = (program.scope_of(node) for node in storage_queries(program))
    own = (call for function in asking for call in program.callers(function))
    methods = {method_of(call) for call in own if program.as_statement(call)}
    for call, receiver in program.method_calls(*sorted({"save_pretrained", *methods})):
        if not _only_saves(program, call):
            continue
        if is_cpu_copy(program, receiver) or "cpu" in map(method_of, aliases(program, receiver)):
            continue
        if any(is_module(program, one) for one in _unwrapped(program, receiver)):
            yield call, receiver


def saves_of_cpu_copies(program: Program) -> set[ast.Call]:
    """The calls of a model's method on a CPU copy, or with a `state_dict` of the caller's."""
    calls = (call for call in program.every(ast.Call) if isinstance(call.func, ast.Attribute))
    return {
        call
        for call in calls
        if argument(call, None, "state_dict")
        or any(is_cpu_copy(program, part) for part in program.within(call.func, ast.Call))
    }


def _only_saves(program: Program, call: ast.Call) -> bool:
    inside = (c for function in program.callees(call) for c in program.within(function, ast.Call))
    writes = ("save", "savez", "save_file", "dump", "write", "tofile")
    return method_of(call) == "save_pretrained" or any(
        program.called_name(c) in writes for c in inside
    )


def storage_queries(program: Program) -> Iterator[ast.Call]:
    """Each `x.untyped_storage().data_ptr()`: a tensor on XLA has no address."""
    for call, storage in program.method_calls("data_ptr"):
        if method_of(storage) in ("storage", "untyped_storage"):
            yield call


def _unwrapped(program: Program, model: ast.expr) -> Iterator[ast.expr]:
    """A model, and the wrappers that it was taken out of."""

    def wrappers(node: ast.expr) -> list[ast.expr]:
        match node:
            case ast.Attribute(outer, "module" | "_orig_mod"):
                return [outer]
            case ast.Call(ast.Attribute(_, "unwrap_model"), [outer, *_]):
                return [outer]
        return alternatives(program, node)

    return reachable([model], wrappers)


def takes_state_dict(program: Program, save: ast.Call, model: ast.expr) -> bool:
    """Whether this `save_pretrained` has the parameter `state_dict`, as that of transformers."""
    if own := program.callees(save):
        return all("state_dict" in map(identifier, program.within(f.args)) for f in own)
    return library_inside(program, model) in ("transformers", "peft", None)


def was_on_the_device(program: Program, load: ast.Call) -> bool:
    """Whether a load without `map_location` gives a model or a tensor on the device."""
    target, file = assigned_to(program, load), argument(load, 0, "f")
    uses: list[ast.expr] = [*loads(program, target)] if isinstance(target, ast.Name) else [load]
    inputs = (given for call in filter(None, map(program.call_of, uses)) for given in call.args)
    if any(is_on_device(program, given) for given in inputs):
        return True
    saves = (call.args for call in program.calls("torch.save", f"{XM}.save") if len(call.args) > 1)
    written = (saved for saved, path, *_ in saves if file and same_code(path, file))
    return any(
        is_on_device(program, part) or is_module(program, part)
        for saved in written
        for part in (
            saved.args if is_cpu_copy(program, saved) and isinstance(saved, ast.Call) else [saved]
        )
    )


def is_moved_after(program: Program, load: ast.Call) -> bool:
    target = assigned_to(program, load)
    uses: list[ast.expr] = [*loads(program, target)] if isinstance(target, ast.Name) else [load]
    return any(attribute_name(program.parent[use]) in ("to", "cpu") for use in uses)


def holds_device_tensors(program: Program, node: ast.expr) -> bool:
    values = reachable(
        program.values(node), lambda v: v.members() if isinstance(v, Sequence | Mapping) else ()
    )
    return any(type(value) is Tensor and device_roots(value.place) for value in values)


def is_used_in_place(program: Program, load: ast.Call) -> bool:
    """Whether what is loaded is itself a tensor or a module, rather than a dictionary of state."""
    target = assigned_to(program, load)
    for use in loads(program, target) if isinstance(target, ast.Name) else [load]:
        match program.parent[use]:
            case ast.Attribute(_, name) if name not in _DICT_METHODS:
                return True
            case parent if isinstance(parent, ast.BinOp) or program.call_of(use):
                return True
    return False


def only_restores_state(program: Program, load: ast.Call) -> bool:
    """Whether all that is loaded ends in `load_state_dict`, which copies it to where it belongs."""

    def later(node: ast.expr) -> list[ast.expr]:
        target, parent = assigned_to(program, node), program.parent[node]
        if isinstance(target, ast.Name) and not is_shared(program, target):
            return [*loads(program, target)]
        return [parent] if isinstance(parent, ast.Subscript) and parent.value is node else []

    roots: list[ast.expr] = [load]
    ends = (node for node in reachable(roots, later) if not later(node))
    return all(method_of(program.parent[end]) == "load_state_dict" for end in ends)


def may_name_the_device(program: Program, location: ast.expr) -> bool:
    """Whether a `map_location` may send anything to the accelerator."""
    match location:
        case ast.Constant(name):
            return name not in ("cpu", "meta", None)
        case ast.Lambda(_, ast.Name()) | ast.Lambda(_, ast.Call(ast.Attribute(_, "cpu"))):
            return False
        case ast.Lambda(_, result):
            return may_name_the_device(program, result)
        case ast.Call(_, [name]) if program.called(location) == "torch.device":
            return may_name_the_device(program, name)
    parts = _parts(program, location)
    ends = [p for p in parts if not isinstance(p, ast.Dict) and not definitions(program, p)]
    return location in ends or any(may_name_the_device(program, end) for end in ends)


def sole_definition(program: Program, use: ast.expr) -> ast.stmt | None:
    """The statement `name = literal`, if this is the only use of the name."""
    if isinstance(use, ast.Name) and not is_shared(program, use):
        match [program.parent[name] for name in mentions(program, use)]:
            case [ast.Assign([_], ast.Constant() | ast.Dict()) as statement, _]:
                return statement
    return None
