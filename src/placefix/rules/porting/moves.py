"""Turn `.cuda()`, `.to(0)` and the `torch.cuda` tensor types into moves to the device."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from placefix.analysis.training.devices import is_device, is_device_argument, is_index, moved_to
from placefix.analysis.training.program import Program, argument, keyword, receiver_of
from placefix.analysis.values import External
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling

_TENSOR_TYPE = re.compile(r"torch\.cuda\.(\w+)Tensor")
_DTYPES = {"Byte": "uint8", "Char": "int8", "Float": "float32", "Double": "float64"}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call, receiver in program.method_calls("cuda"):
        if not program.callees(call) and not spelling.may_stay(program, call):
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
    yield from _tensor_types(program, spelling)


def _destination(draft: Draft, call: ast.Call) -> str:
    program, given = draft.program, argument(call, 0, "device")
    if given is None or not draft.spelling.indexed_device:
        return draft.device()
    code = program.code(given)
    is_whole = not is_index(program, given) and (is_device(program, given) or "dev" in code)
    return code if is_whole and "get_device" not in code else draft.device(index=code)


def _tensor_types(program: Program, spelling: Spelling) -> Iterator[Finding]:
    """All in one fix, because an alias and the calls through it must change together."""
    if program.calls("torch.set_default_tensor_type"):
        return
    named = [n for n in program.every(ast.Attribute) if _cuda_type(program, n)]
    if not named:
        return
    draft, done = Draft(program, spelling, named[0]), set()
    for call in program.every(ast.Call):
        receiver = receiver_of(call, "type")
        if _cuda_type(program, call.func):
            draft.append(call, f".to({draft.device(call)})")
        elif receiver and call.args and (kind := _cuda_type(program, call.args[0])):
            dtype = draft.spell(f"torch.{_DTYPES.get(kind, kind.lower())}", near=call)
            draft.keep(call, receiver, after=f".to({draft.device(call)}, {dtype})")
            done.add(call.args[0])
    for node in named:
        if node not in done and program.name_of(node.value) == "torch.cuda":
            draft.replace(node, draft.spell(f"torch.{node.attr}", near=node))
    yield draft.finding("CUDA tensor types need a GPU", "build the tensor, then move it")


def _cuda_type(program: Program, node: ast.expr) -> str | None:
    names = (value.name for value in program.values(node) if type(value) is External)
    return next((match[1] for name in names if (match := _TENSOR_TYPE.fullmatch(name))), None)
