"""Guard the calls that raise on a machine without their device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.conditions import flag_uses
from placefix.semantic.nodes import method_of
from placefix.training.backends import runs_only_on_accelerators
from placefix.training.cuda_code import has_portable_work, library_calls, only_shows
from placefix.training.program import Program

NAME = "guards"
CONSEQUENCE = Consequence.CRASH

_NO_CONTEXT = (
    "torch.backends.cuda.sdp_kernel",
    "torch.cuda.device",
    "torch.cuda.device_of",
    "torch.cuda.nvtx.range",
    "torch.cuda.stream",
)
_ELSEWHERE = {  # what stands in for the answer of a call
    **dict.fromkeys(_NO_CONTEXT, "contextlib.nullcontext()"),
    "torch.accelerator.current_device_index": '"cpu"',
    "torch.cuda.Event": "ClockEvent()",
    "torch.cuda.Stream": "OnlyStream()",
    "torch.cuda.current_stream": "OnlyStream()",
    "torch.cuda.default_stream": "OnlyStream()",
    "torch.cuda.get_device_capability": "(0, 0)",
    "torch.cuda.get_device_name": "accelerator_or_cpu().type",
    "torch.cuda.get_device_properties": "UnknownProperties()",
    "torch.cuda.get_rng_state": "None",
    "torch.cuda.get_rng_state_all": "[]",
    "torch.cuda.is_bf16_supported": "False",
    "torch.cuda.mem_get_info": '(float("nan"), float("nan"))',
}
_ABOUT_STREAMS = ("record_stream", "wait_stream")
_NEED_AN_ACCELERATOR = ("current_device_index", "set_device_index", "synchronize")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*(f"torch.accelerator.{name}" for name in _NEED_AN_ACCELERATOR)):
        if not runs_only_on_accelerators(program, call):
            yield from _guard(Draft(program, spelling, call), call, "accelerator")
    for call in program.calls_where(_needs_cuda):
        if not spelling.may_stay(program, call.func):
            yield from _guard(Draft(program, spelling, call), call, "cuda")
    for call, _ in program.method_calls("record_stream"):
        if not spelling.may_stay(program, call):
            yield from _guard(Draft(program, spelling, call), call, "cuda")


def _needs_cuda(name: str) -> bool:
    return name.startswith("torch.cuda.") or name in _NO_CONTEXT


def _guard(draft: Draft, call: ast.Call, backend: str) -> Iterator[Finding]:
    program, statement = draft.program, draft.program.statement_of(call)
    condition = f"torch.{backend}.is_available()"
    whole = statement.value if isinstance(statement, ast.Expr) else None
    elsewhere = _ELSEWHERE.get(program.called(call))
    asked = {name for name in library_calls(program, statement) if name.startswith("torch.cuda.")}
    is_report = only_shows(program, statement) and not has_portable_work(program, [statement])
    is_report &= asked != {"torch.cuda.get_device_name"}  # which is of use on any machine
    if whole and (whole is call or is_report or method_of(whole) in _ABOUT_STREAMS):
        code = ast.unparse(whole) if whole.lineno != whole.end_lineno else whole
        draft.replace(statement, draft.spell(f"if {condition}:\n    {{}}", code))
    elif elsewhere == "False":
        draft.replace(call, draft.spell(f"{condition} and {{}}", call))
    elif elsewhere:
        draft.replace(call, draft.spell(f"{{}} if {condition} else {elsewhere}", call))
        for use in flag_uses(program, call) if elsewhere == '"cpu"' else ():
            # The port's own `accelerator_or_cpu(int(index))` must get past the stand-in.
            cast = program.parent[use]
            if isinstance(cast, ast.Call) and program.called(cast) == "builtins.int":
                draft.keep(cast, use)
    else:
        return
    yield draft.finding(f"`{program.code(call.func)}` raises without its device", "guard it")
