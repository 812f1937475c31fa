"""A program that has no variable for its device gets more of the words that it uses instead."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.definitions import Import, Namespace
from placefix.interpreter.objects import is_in_model
from placefix.interpreter.places import BY_OPTION, Accelerator, Guard, Place, Root, Use, with_peers
from placefix.interpreter.proofs import is_within
from placefix.interpreter.values import GPU_IS_THERE, DeviceTest, Unknown, Value
from placefix.placement.fallbacks import leaves_later
from placefix.placement.visible import value_at
from placefix.semantic.nodes import root_of, same_code, start
from placefix.semantic.scopes import bindings, lookup, variable_of
from placefix.torchapi.devices import GPU_QUERY

_QUERY = ast.parse(f"{GPU_QUERY}()", mode="eval").body


def literals(snapshot: Snapshot, place: Place) -> Iterator[tuple[str, str, Accelerator]]:
    """A hard-coded device, and its move if that is not `.to()`. Other files may serve a CPU."""
    run = snapshot.run
    may_be_spelt = snapshot.context.module is run.module or snapshot.function in run.need_cuda
    for root in _in_use(snapshot, place) if may_be_spelt and not leaves_later(snapshot) else ():
        if root.literal is not None:
            code = root.literal or f"{snapshot.file.quote}cuda{snapshot.file.quote}"
            yield code, "" if root.literal else ".cuda()", root


def indices(snapshot: Snapshot, place: Place) -> list[tuple[str, str]]:
    """The `rank` and the move of another `.cuda(rank)`."""
    roots = with_peers(place)
    given = [root.index for root in _in_use(snapshot, roots)]
    if BY_OPTION not in place and (current := _current_gpus(snapshot)):
        every = (root.index for root in roots if isinstance(root, Accelerator))
        given += (index for index in every if index and index.value in current)
    found = {
        (ast.unparse(index.node), index.method)
        for index in filter(None, given)
        if _holds(snapshot, index.node, index.value)
    }
    return [(code, f".{method}({code})") for code, method in sorted(found)]


def _current_gpus(snapshot: Snapshot) -> list[Value | None]:
    """What a `torch.cuda.set_device` on the way to this point was given, so that it must exist."""
    model, here = snapshot.context.module.source.model, snapshot.statement
    calls = filter(None, map(model.call_of, model.attributes("set_device")))
    return [
        value_at(snapshot, call.args[0])
        for call in calls
        if call.args and here in model and start(call) < start(here)
        if model.parent[model.statement_of(call)] is model.scope_of(here)
    ]


def getters(snapshot: Snapshot, place: Place) -> Iterator[tuple[str, Accelerator]]:
    """The `utils.device()` of other moves, where this file can call it too."""
    roots = {root.getter: root for root in place if isinstance(root, Accelerator) and root.getter}
    if not roots or is_in_model(snapshot.context):
        return
    for name, value in snapshot.context.module.variables.items():
        held = (value.resolved or value) if isinstance(value, Import) else value
        members = held.variables if isinstance(held, Namespace) else {}
        named = {name: held} | {f"{name}.{key}": one for key, one in members.items()}
        for code in (code for code, one in named.items() if one in roots):
            if _is_a_global_from_above(snapshot, name):
                yield f"{code}()", roots[named[code]]


def _is_a_global_from_above(snapshot: Snapshot, name: str) -> bool:
    """So it is bound before this code is, however early that runs."""
    model, here = snapshot.context.module.source.model, snapshot.statement
    variable = lookup(model, name, here)
    is_above = all(
        start(model.statement_of(one)) < start(here) for one in bindings(model, variable)
    )
    return isinstance(variable.scope, ast.Module) and is_above


def by_flag(snapshot: Snapshot, place: Place) -> list[str]:
    """`"cuda" if use_cuda else "cpu"`, where the other moves stand under `if use_cuda:`."""
    given = (root.guard for root in with_peers(place) if isinstance(root, Accelerator))
    flags = {flag for guard in given if guard and (flag := _flag_at(snapshot, guard))}
    q = snapshot.file.quote
    return [f"{q}cuda{q} if {flag} else {q}cpu{q}" for flag in sorted(flags)]


def _in_use(snapshot: Snapshot, roots: Iterable[Root]) -> list[Accelerator]:
    """Those that the program uses whenever this point runs, so a CPU cannot run it anyway."""
    named = (root for root in roots if isinstance(root, Accelerator))
    return [root for root in named if root.use is None or _is_sure_of(snapshot, root.use)]


def _is_sure_of(snapshot: Snapshot, use: Use) -> bool:
    """Not in a helper that the branch calls, since the other branch may call it too."""
    return is_within(snapshot.branch, use.branch) and snapshot.context in use.calls


def _holds(snapshot: Snapshot, node: ast.expr, value: object) -> bool:
    """Whether code from elsewhere has the same value at this point."""
    model = snapshot.context.module.source.model
    name = root_of(node.value if isinstance(node, ast.Subscript) else node)
    if not isinstance(name, ast.Name) or value_at(snapshot, node) is not value:
        return isinstance(node, ast.Constant)
    if isinstance(value, Unknown | DeviceTest):
        return True  # unlike "a number", it stands for one value
    variable = lookup(model, name.id, snapshot.statement)
    is_same = name in model and variable_of(model, name) == variable
    return is_same and len(bindings(model, variable)) == 1


def _flag_at(snapshot: Snapshot, guard: Guard) -> str | None:
    imported = snapshot.context.module.source.globals.get("torch")
    has_torch = imported is not None and imported.package == "torch"
    if guard.operands == ((guard.node, GPU_IS_THERE),) and isinstance(guard.node, ast.Call):
        return ast.unparse(_QUERY) if has_torch else None
    is_same = all(
        has_torch if same_code(node, _QUERY) else value and _holds(snapshot, node, value)
        for node, value in guard.operands
    )
    return ast.unparse(guard.node) if is_same else _option_behind(snapshot, guard)


def _option_behind(snapshot: Snapshot, guard: Guard) -> str | None:
    """The `args.cuda` that a helper gets as its `use_cuda`, if nothing sets it from here on."""
    if [node for node, _ in guard.operands] != [guard.node]:
        return None
    flag = guard.operands[0][1]
    found = (
        name + key
        for name, value in snapshot.variables.items()
        if isinstance(value, Unknown) and value.is_options
        for key, part in (value.parts or {}).items()
        if part is flag and not value.is_replaced_after(key, snapshot.time)
    )
    return next(found, None)
