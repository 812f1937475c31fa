"""Guard the calls that raise on a machine without their device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.analysis.training.backends import runs_only_on_accelerators
from placefix.analysis.training.program import Program, argument, method_of
from placefix.analysis.training.saving import is_used_in_place
from placefix.model.finding import Finding
from placefix.rules.accelerator.remaining import has_portable_work
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling

_ELSEWHERE = {  # what stands in for the answer of a call
    "torch.accelerator.current_device_index": '"cpu"',
    "torch.cuda.device": "contextlib.nullcontext()",
    "torch.cuda.get_device_capability": "(0, 0)",
    "torch.cuda.get_device_name": "accelerator_or_cpu().type",
    "torch.cuda.get_rng_state": "None",
    "torch.cuda.get_rng_state_all": "[]",
    "torch.cuda.is_bf16_supported": "False",
    "torch.cuda.nvtx.range": "contextlib.nullcontext()",
}
_NEED_AN_ACCELERATOR = ("current_device_index", "set_device_index", "synchronize")
_SHOW = ("print", "debug", "info")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*(f"torch.accelerator.{name}" for name in _NEED_AN_ACCELERATOR)):
        if not runs_only_on_accelerators(program, call):
            yield from _guard(Draft(program, spelling, call), call, "accelerator")
    for call in program.every(ast.Call):
        is_cuda = program.called(call).startswith("torch.cuda.")
        if is_cuda and not spelling.may_stay(program, call.func):
            yield from _guard(Draft(program, spelling, call), call, "cuda")
    for call, tensor in program.method_calls("pin_memory"):
        if not (call.args or program.callees(call) or runs_only_on_accelerators(program, call)):
            draft = Draft(program, spelling, call)
            draft.keep(call, tensor, draft.spell("pinned("), ")")
            yield draft.finding("pinning raises without an accelerator", "pin only if there is one")
    for call in program.calls("torch.load") if _restores_state(program) else ():
        is_plain = len(call.args) == 1 and all(o.arg for o in call.keywords)
        if (
            is_plain
            and not argument(call, 1, "map_location")
            and not is_used_in_place(program, call)
        ):
            if spelling.may_stay(program, call):
                continue
            is_copied = method_of(program.parent[call]) == "load_state_dict"
            location = '"cpu"' if is_copied else 'None if torch.cuda.is_available() else "cpu"'
            draft = Draft(program, spelling, call)
            draft.add_keyword(call, "map_location", draft.spell(location))
            yield draft.finding("a file saved on a GPU needs one to load", "load onto the CPU")


def _restores_state(program: Program) -> bool:
    return any(program.method_calls("load_state_dict"))


def _guard(draft: Draft, call: ast.Call, backend: str) -> Iterator[Finding]:
    program, statement = draft.program, draft.program.statement_of(call)
    condition = f"torch.{backend}.is_available()"
    whole = statement.value if isinstance(statement, ast.Expr) else None
    if whole is not call and (elsewhere := _ELSEWHERE.get(program.called(call))):
        draft.replace(call, draft.spell(f"{{}} if {condition} else {elsewhere}", call))
    elif whole and (
        whole is call or (_only_shows(whole) and not has_portable_work(program, [whole]))
    ):
        draft.replace(
            statement,
            draft.spell(
                f"if {condition}:\n    {{}}",
                ast.unparse(whole) if whole.lineno != whole.end_lineno else whole,
            ),
        )
    else:
        return
    yield draft.finding(f"`{program.called(call)}` raises without its device", "guard it")


def _only_shows(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", method_of(node)) in _SHOW
