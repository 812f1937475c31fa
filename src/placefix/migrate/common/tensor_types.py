"""Turn the `torch.cuda` tensor types into the CPU's types and a move to the device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import constant, keyword, method_of
from placefix.training.program import Program
from placefix.training.tensor_types import (
    cuda_type,
    follows_a_switch,
    is_cuda_type_name,
    is_type_alias,
    possible_names,
)

NAME = "tensor-types"
CONSEQUENCE = Consequence.CRASH

_DTYPES = {"Byte": "uint8", "Char": "int8", "Float": "float32", "Double": "float64"}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    if program.calls("torch.set_default_tensor_type"):
        return
    nodes: list[ast.expr] = [n for n in program.every(ast.Attribute) if n.attr.endswith("Tensor")]
    nodes += (
        given for call, _ in program.method_calls("type") for given in call.args if constant(given)
    )
    named = [
        n for n in nodes if is_cuda_type_name(program, n) and not spelling.may_stay(program, n)
    ]
    drafts = list(_through_chosen_modules(program, spelling))
    if named and not drafts:
        drafts = [_all_at_once(Draft(program, spelling, named[0]), named)]
    for draft in drafts:
        if draft.changes:
            yield draft.finding("CUDA tensor types need a GPU", "build the tensor, then move it")


def _all_at_once(draft: Draft, named: list[ast.expr]) -> Draft:
    """An alias and the calls through it must change together."""
    program = draft.program
    aliases = [node for node in named if is_type_alias(program, node)]
    # An alias that a switch chooses must still give host tensors when the switch is off.
    is_switched = any(follows_a_switch(program, alias) for alias in aliases)
    for call in program.every(ast.Call):
        if method_of(call) == "type" and call.args and cuda_type(program, call.args[0]):
            _cast(draft, call, is_switched and call.args[0] not in named)
        elif call.func in named or (aliases and not is_switched and cuda_type(program, call.func)):
            _construct(draft, call)
        elif program.called(call) == "builtins.isinstance" and len(call.args) == 2:
            _test(draft, call, named)
    for alias in aliases:
        code = draft.spell(f"torch.{cuda_type(program, alias)}Tensor", near=alias)
        if is_switched:
            code = f"lambda *args: {code}(*args).to({draft.device(alias)})"
        draft.replace(alias, code)
    return draft


def _dtype(draft: Draft, node: ast.expr) -> str:
    kind = cuda_type(draft.program, node) or ""
    return draft.spell(f"torch.{_DTYPES.get(kind, kind.lower())}", near=node)


def _cast(draft: Draft, call: ast.Call, is_switched: bool) -> None:
    assert isinstance(call.func, ast.Attribute)
    kind = call.args[0]
    if is_switched:
        target = f"{draft.program.code(kind)}()"
    else:
        target = f"{draft.device(call)}, {_dtype(draft, kind)}"
    draft.keep(call, call.func.value, after=f".to({target})")


def _construct(draft: Draft, call: ast.Call) -> None:
    program = draft.program
    if is_cuda_type_name(program, call.func):
        draft.replace(call.func, draft.spell(f"torch.{method_of(call)}", near=call))
    if given := keyword(call, "device"):  # a host type would reject it
        draft.remove_argument(call, given)
    draft.append(call, f".to({program.code(given.value) if given else draft.device(call)})")


def _test(draft: Draft, call: ast.Call, named: list[ast.expr]) -> None:
    program, (value, types) = draft.program, call.args
    listed = types.elts if isinstance(types, ast.Tuple) else [types]
    cuda = next((one for one in listed if one in named), None)
    is_one_dtype = len({program.name_of(one).replace(".cuda", "") for one in listed}) == 1
    if cuda and is_one_dtype and isinstance(value, ast.Name | ast.Attribute):
        code = "torch.is_tensor({0}) and {0}.dtype == {1}"
        if len(listed) == 1 and not isinstance(program.parent[call], ast.Assert):
            code += " and {0}" + draft.spelling.is_on_device
        draft.replace(call, draft.spell(code, value, _dtype(draft, cuda), near=call))


def _through_chosen_modules(program: Program, spelling: Spelling) -> Iterator[Draft]:
    """`types.FloatTensor(...)`, where `types = torch.cuda if gpu else torch`."""
    for call in program.every(ast.Call):
        if isinstance(call.func, ast.Attribute) and call.func.attr.endswith("Tensor"):
            module = call.func.value
            if "torch.cuda" in possible_names(program, module) and not program.name_of(module):
                draft = Draft(program, spelling, call)
                torch = draft.module("torch", call)
                draft.replace(module, torch)
                code = draft.spell('.to("cpu" if {} is {} else {})', module, torch, draft.device())
                draft.append(call, code)
                yield draft
