"""Rewrite rare spellings of CUDA code as the common ones, which the later steps port."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant, method_of, receiver_of
from placefix.training.devices import is_device_argument
from placefix.training.program import Program
from placefix.training.tensors import is_module

NAME = "old-spellings"
CONSEQUENCE = Consequence.CRASH

_FLOAT_TYPE = re.compile(r"torch\.(?P<cuda>cuda\.)?(?P<kind>Float|Double|Half|BFloat16)Tensor")
_UNBOUND_MOVES = ("torch.Tensor.cuda", "torch.nn.Module.cuda")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    yield from _default_tensor_type(program, spelling)
    for call in program.calls("torch.load"):
        match location := argument(call, 1, "map_location"):
            case ast.Lambda(_, ast.Call(_, given, []) as move) if receiver_of(move, "cuda"):
                draft = Draft(program, spelling, location)
                draft.replace(
                    location, draft.spell('torch.device("cuda"' + ", {}" * len(given) + ")", *given)
                )
                yield draft.finding("this loads onto CUDA", "name the device")
    for call, tensor in program.method_calls("type"):
        match call.args:
            case [ast.Call(_, [], []) as asked] if other := receiver_of(asked, "type"):
                name = "to" if is_module(program, tensor) else "type_as"
                draft = Draft(program, spelling, call)
                draft.keep(call, tensor, after=f".{name}({program.code(other)})")
                yield draft.finding("not every device's tensors have a type name", "use `type_as`")
    for test in program.every(ast.Compare):
        match test:
            case ast.Compare(
                ast.Attribute(_, "type") as kind,
                [ast.In() | ast.NotIn()],
                [ast.Tuple(listed) | ast.List(listed) | ast.Set(listed)],
            ):
                names = set(map(constant, listed))
                if "cuda" in names and "cpu" not in names:
                    draft = Draft(program, spelling, test)
                    sign = "!=" if isinstance(test.ops[0], ast.In) else "=="
                    draft.keep(test, kind, after=draft.spell(f' {sign} "cpu"'))
                    yield draft.finding("this lists some accelerators", "take them all")
    for call in program.calls("torch.cuda.current_device"):
        draft, user = Draft(program, spelling, call), program.parent[call]
        if isinstance(user, ast.Call) and method_of(user) == "cuda" and user.args == [call]:
            draft.remove_argument(user, call)
        elif is_device_argument(program, call):
            draft.replace(call, draft.spell('"cuda"'))
        if draft.changes and not spelling.may_stay(program, call):
            yield draft.finding("the CPU has no index", "name the device without one")
    for method in program.uncalled(*_UNBOUND_MOVES):
        draft = Draft(program, spelling, method)
        draft.replace(method, "lambda value: value.cuda()")
        yield draft.finding("`cuda` needs a GPU", "call it as a method")
    for call in program.calls(*_UNBOUND_MOVES):
        if len(call.args) == 1 and not call.keywords:
            draft = Draft(program, spelling, call)
            draft.keep(call, call.args[0], after=".cuda()")
            yield draft.finding("`cuda` needs a GPU", "call it as a method")


def _default_tensor_type(program: Program, spelling: Spelling) -> Iterator[Finding]:
    """All in one fix: a call that names a host type undoes one that names a CUDA type."""
    types = {
        call: match
        for call in program.calls("torch.set_default_tensor_type")
        if call.args and program.as_statement(call)
        if (match := _FLOAT_TYPE.fullmatch(_type_name(program, call.args[0])))
    }
    is_all_known = len(types) == len(program.calls("torch.set_default_tensor_type"))
    if not is_all_known or not any(match["cuda"] for match in types.values()):
        return
    draft = Draft(program, spelling, next(iter(types)))
    for call, match in types.items():
        code = (
            'torch.set_default_device("cuda")'
            if match["cuda"]
            else "torch.set_default_device(None)"
        )
        if any(other["kind"] != "Float" for other in types.values()):
            code += f"\ntorch.set_default_dtype(torch.{match['kind'].lower()})"
        draft.replace(program.statement_of(call), draft.spell(code, near=call))
    # This constructor follows the default type, but not the default device.
    for call in program.calls("torch.Tensor"):
        draft.append(call, draft.spell(".to(torch.get_default_device())", near=call))
    yield draft.finding("CUDA tensor types need a GPU", "set the default device")


def _type_name(program: Program, node: ast.expr) -> str:
    return program.name_of(node) or str(constant(node))
