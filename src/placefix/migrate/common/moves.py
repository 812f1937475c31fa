"""Turn `.cuda()` and `.to(0)` into moves to the device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.values import Device, Unknown
from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, keyword
from placefix.semantic.scopes import identifier, parameter_of
from placefix.semantic.signatures import defaults
from placefix.training.devices import is_device_argument, moved_to
from placefix.training.indices import is_index
from placefix.training.program import Program

NAME = "moves"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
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
    for call in program.every(ast.Call):
        index = moved_to(call) or argument(call, None, "device")
        if index and is_device_argument(program, index) and is_index(program, index):
            draft = Draft(program, spelling, index)
            draft.replace(index, draft.device(index=program.code(index)))
        elif (
            program.called(call) == "torch.device" and call.args and is_index(program, call.args[0])
        ):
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
