"""Turn `.cuda()` and `.to(0)` into moves to the device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.values import Device, Unknown
from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.conditions import flag_uses
from placefix.semantic.nodes import argument, keyword
from placefix.semantic.scopes import identifier, parameter_of
from placefix.semantic.signatures import defaults
from placefix.training.devices import is_device_argument, moved_to
from placefix.training.indices import is_index
from placefix.training.program import Program
from placefix.training.replicas import is_device_count

NAME = "moves"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    """An index that becomes a device where it is computed needs no change where it is used."""
    yield from [*_computed_indices(program, spelling)] or _moves(program, spelling)


def _computed_indices(program: Program, spelling: Spelling) -> Iterator[Finding]:
    """`gpu = rank % device_count()`, if it is only ever used as a device."""
    for index in program.every(ast.BinOp):
        if not (isinstance(index.op, ast.Mod) and (uses := flag_uses(program, index))):
            continue
        is_device = all(_selects_a_device(program, use) for use in uses)  # the cheap test first
        if is_device and is_device_count(program, index.right) and is_index(program, index):
            draft = Draft(program, spelling, index)
            draft.replace(index, draft.new_device(program.code(index)))
            yield draft.finding("a bare index names a CUDA device", "name the device")


def _selects_a_device(program: Program, use: ast.Name) -> bool:
    match user := program.parent[use]:
        case ast.keyword(name):
            return name == "device"
        case ast.List():
            option = next(n for n in program.ancestors(user) if not isinstance(n, ast.IfExp))
            return isinstance(option, ast.keyword) and option.arg == "device_ids"
    return program.called_name(user) in ("to", "cuda", "set_device", "set_device_index")


def _moves(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call, receiver in program.method_calls("cuda"):
        if _is_torchs_own(program, call, receiver) and not spelling.may_stay(program, call):
            draft = Draft(program, spelling, call)
            kept = (keyword(call, name) for name in ("non_blocking", "memory_format"))
            given = [
                _destination(draft, call),
                *(program.code(option) for option in kept if option),
            ]
            draft.keep(call, receiver, after=f".to({', '.join(given)})")
            yield draft.finding("`.cuda()` needs a GPU", "use `.to(device)`")
    devices = set(program.calls("torch.device"))
    for call in program.every(ast.Call):
        index = moved_to(call) or argument(call, None, "device")
        if index and is_device_argument(program, index) and is_index(program, index):
            draft = Draft(program, spelling, index)
            draft.replace(index, draft.device(index=program.code(index)))
        elif call in devices and call.args and is_index(program, call.args[0]):
            draft = Draft(program, spelling, call)
            draft.replace(call, draft.new_device(program.code(call.args[0])))
        else:
            continue
        yield draft.finding("a bare index names a CUDA device", "name the device")


def _is_torchs_own(program: Program, call: ast.Call, receiver: ast.expr) -> bool:
    """An unknown value may be one of the program's objects that have `cuda` but no `to`."""
    if program.callees(call):
        return False
    without_to = [
        cls
        for cls in program.every(ast.ClassDef)
        if not cls.bases and set(map(identifier, cls.body)) & {"cuda", "to"} == {"cuda"}
    ]
    is_unknown = Unknown in map(type, program.values(receiver))
    return not (without_to and is_unknown) or program.class_of(call) in without_to


def _destination(draft: Draft, call: ast.Call) -> str:
    program, given = draft.program, argument(call, 0, "device")
    if given is None or not draft.spelling.any_device:
        return draft.device()
    if is_index(program, given):
        return draft.device(index=program.code(given))
    # `.cuda(None)` moves, and `.to(None)` does not.
    parameter = parameter_of(program, given) if isinstance(given, ast.Name) else None
    signature = parameter and program.parent[parameter]
    is_optional = isinstance(signature, ast.arguments) and parameter in defaults(signature)
    if set(map(type, program.values(given))) == {Device} and not is_optional:
        return program.code(given)
    return draft.spell(draft.spelling.any_device, given)
