"""What a program saves, and what it does with what it loads."""

from __future__ import annotations

import ast

from placefix.interpreter.places import device_roots
from placefix.interpreter.values import Mapping, Sequence, Tensor, Unknown, Value
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import method_of
from placefix.semantic.scopes import loads
from placefix.training.program import Program
from placefix.training.tensors import is_module, is_on_device
from placefix.training.variables import definitions

_DICT_METHODS = {"get", "items", "keys", "values", "pop", "update", "copy", "setdefault"}


def _parts(program: Program, node: ast.expr, depth: int = 0) -> list[ast.expr]:
    """The expressions that a saved object is put together from."""
    match node:
        case ast.Dict(_, items) | ast.List(items) | ast.Tuple(items):
            pass
        case _:
            items = definitions(program, node) or []
    found = [part for item in items if depth < 6 for part in _parts(program, item, depth + 1)]
    return [node, *found]


def holds_module(program: Program, node: ast.expr) -> bool:
    return any(is_module(program, part) for part in _parts(program, node))


def may_hold_device_tensors(program: Program, node: ast.expr) -> bool:
    return any(
        method_of(part) == "state_dict"
        or is_on_device(program, part)
        or Unknown in map(type, program.values(part))
        for part in _parts(program, node)
    )


def is_used_in_place(program: Program, load: ast.Call) -> bool:
    """Whether what is loaded is itself a tensor or a module, rather than a dictionary of state."""
    target = assigned_to(program, load)
    for use in loads(program, target) if isinstance(target, ast.Name) else [load]:
        match program.parent[use]:
            case ast.Attribute(_, name) if name not in _DICT_METHODS:
                return True
            case ast.BinOp():
                return True
            case ast.Call(function) if function is use:
                return True
    return False


def may_name_the_device(program: Program, location: ast.expr) -> bool:
    sources = _parts(program, location)
    if mappings := [source for source in sources if isinstance(source, ast.Lambda | ast.Dict)]:
        results = (r for m in mappings for r in (m.values if isinstance(m, ast.Dict) else [m.body]))
        return not all(isinstance(r, ast.Name) or "cpu" in ast.unparse(r) for r in results)
    ends = (source for source in sources if not definitions(program, source))
    harmless = ("'cpu'", "'meta'", "None", "('cpu')")
    return not all(
        ast.unparse(end).endswith(harmless) and not isinstance(end, ast.IfExp) for end in ends
    )


def holds_device_tensor(value: Value | None, depth: int = 0) -> bool:
    parts: list[Value | None] = []
    if isinstance(value, Sequence):
        parts = [*(value.items or ()), value.rest]
    elif isinstance(value, Mapping):
        parts = [*value.items.values(), value.rest]
    elif type(value) is Tensor:
        return bool(device_roots(value.place))
    return depth < 4 and any(holds_device_tensor(part, depth + 1) for part in parts)
