"""What a program saves, and what it does with what it loads."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.places import device_roots
from placefix.interpreter.values import Mapping, Sequence, Tensor, Unknown
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import method_of
from placefix.semantic.scopes import loads, mentions
from placefix.semantic.search import reachable
from placefix.training.program import Program
from placefix.training.tensors import is_module, is_on_device
from placefix.training.variables import definitions, is_shared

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
    return any(
        method_of(part) == "state_dict"
        or is_on_device(program, part)
        or Unknown in map(type, program.values(part))
        for part in _parts(program, node)
    )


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
