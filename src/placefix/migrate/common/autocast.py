"""Make autocast act on the target's device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant, same_code
from placefix.training.precision import AUTOCASTS, CUDA_AUTOCASTS, HALVES
from placefix.training.program import Program
from placefix.training.sources import alternatives

NAME = "autocast"
CONSEQUENCE = Consequence.WRONG


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*CUDA_AUTOCASTS, "torch_xla.amp.autocast"):
        draft = Draft(program, spelling, call)
        skipped = 0 if program.called(call) in CUDA_AUTOCASTS else 1
        enabled, dtype = argument(call, skipped, "enabled"), argument(call, skipped + 1, "dtype")
        code = draft.spell(spelling.autocast)
        if spelling.half and constant(enabled) is not False:
            code += f", dtype={draft.spell(spelling.half)}"
        elif dtype:
            code += f", dtype={program.code(dtype)}"
        if enabled:
            draft.keep(call, enabled, f"{code}, enabled=", ")")
        else:
            draft.replace(call, f"{code})")
        yield _finding(draft)
    for alias in program.uncalled(*CUDA_AUTOCASTS):
        draft = Draft(program, spelling, alias)
        function, _, given = draft.spell(spelling.autocast).partition("(")
        half = f", dtype={draft.spell(spelling.half)}" if spelling.half else ""
        draft.replace(alias, draft.spell("functools.partial({}, {}{})", function, given, half))
        yield _finding(draft)
    yield from _custom_functions(program, spelling)
    partials = (c for c in program.calls("functools.partial") if c.args)
    for call in (*program.calls(*AUTOCASTS), *partials):
        first = int(program.called(call) not in AUTOCASTS)
        if first and program.name_of(call.args[0]) not in AUTOCASTS:
            continue
        device, dtype = argument(call, first, "device_type"), argument(call, first + 1, "dtype")
        if device is None or constant(device) == "cpu":
            continue
        draft = Draft(program, spelling, call)
        if constant(device) == "cuda":
            draft.replace(device, draft.spell(spelling.device_text))
            is_off = constant(argument(call, first + 2, "enabled")) is False
            if spelling.half and not dtype and not is_off:
                draft.add_keyword(call, "dtype", draft.spell(spelling.half))
        if spelling.half and dtype:
            _replace_half(draft, dtype, spelling.half)
        if draft.changes:
            yield _finding(draft)


def _custom_functions(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for name in ("custom_fwd", "custom_bwd"):
        old, new = f"torch.cuda.amp.{name}", f"torch.amp.{name}"
        for call in (call for call in program.calls(old) if not call.args):
            draft = Draft(program, spelling, call)
            draft.replace(call.func, draft.spell(new))
            draft.add_keyword(call, "device_type", draft.spell(spelling.device_text))
            yield _finding(draft)
        for decorator in program.uncalled(old):
            draft = Draft(program, spelling, decorator)
            draft.replace(decorator, draft.spell(f"{new}(device_type={spelling.device_text})"))
            yield _finding(draft)


def _finding(draft: Draft) -> Finding:
    title = draft.spelling.title
    return draft.finding(f"this autocast is not {title}'s", f"use the autocast of {title}")


def _replace_half(draft: Draft, dtype: ast.expr, half: str) -> None:
    """Float16 underflows without loss scaling, so replace it where it is chosen."""
    program = draft.program
    match dtype:
        case ast.IfExp(ast.Compare(chosen), _, orelse) if same_code(chosen, orelse):
            return  # already guarded, as below
    sources = alternatives(program, dtype)
    for source in (source for source in sources if program.name_of(source) in HALVES):
        draft.replace(source, draft.spell(half, near=source))
    is_known = all(isinstance(s, ast.Constant) or program.name_of(s) for s in sources)
    if not is_known and isinstance(dtype, ast.Name | ast.Attribute):
        draft.replace(dtype, draft.spell(half + " if {0} == torch.float16 else {0}", dtype))
