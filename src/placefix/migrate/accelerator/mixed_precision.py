"""Run autocast and gradient scaling on any accelerator, and leave both off on the CPU."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import pairwise

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant, keyword
from placefix.training.anchors import device_at
from placefix.training.backends import (
    accelerator_checks,
    is_device_object,
    runs_only_on_accelerators,
)
from placefix.training.precision import AUTOCASTS, CUDA_AUTOCASTS, CUDA_SCALERS, SCALERS
from placefix.training.program import Program

NAME = "mixed-precision"
CONSEQUENCE = Consequence.WRONG

_DECORATORS = ("torch.cuda.amp.custom_bwd", "torch.cuda.amp.custom_fwd")
_SCALER_OPTIONS = ("init_scale", "growth_factor", "backoff_factor", "growth_interval", "enabled")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*CUDA_AUTOCASTS, *AUTOCASTS, *SCALERS):
        name, options = program.called(call), _options(program, call)
        if options is None or name.startswith("torch_xla") or spelling.may_stay(program, call):
            continue
        device = options.pop("device_type", None) or options.pop("device", None)
        if device and constant(device) != "cuda":
            continue
        draft = Draft(program, spelling, call)
        kind, is_on = _device_type(draft, call)
        codes = {option: program.code(value) for option, value in options.items()}
        enabled = options.get("enabled")
        if constant(enabled) is not False and not runs_only_on_accelerators(program, call):
            codes["enabled"] = _both(program, enabled, is_on)
        function = "torch.amp.GradScaler" if name in SCALERS else "torch.autocast"
        is_generic = name not in (*CUDA_AUTOCASTS, *CUDA_SCALERS)
        function = program.code(call.func) if is_generic else draft.spell(function)
        given = [kind, *(f"{option}={code}" for option, code in codes.items())]
        draft.replace(call, f"{function}({', '.join(given)})")
        yield draft.finding("this acts only on CUDA", "give it the device's type")
    yield from _aliases(program, spelling)
    for decorator in (*program.uncalled(*_DECORATORS), *program.calls(*_DECORATORS)):
        draft = Draft(program, spelling, decorator)
        name = (program.called(decorator) or program.name_of(decorator)).replace(".cuda", "")
        applied = decorator if isinstance(decorator, ast.Call) else None
        given = list(map(program.code, applied.keywords if applied else ()))
        if not (applied and applied.args) and not spelling.may_stay(program, decorator):
            code = ", ".join([f"device_type={draft.spell(spelling.device_text)}", *given])
            draft.replace(decorator, draft.spell(name + "({})", code))
            yield draft.finding("this acts only on CUDA", "give it the device's type")


def _aliases(program: Program, spelling: Spelling) -> Iterator[Finding]:
    """Autocast and the scaler where they are named but not called."""
    is_on = "torch.accelerator.is_available()"
    for alias in program.uncalled(*CUDA_AUTOCASTS, *CUDA_SCALERS):
        draft = Draft(program, spelling, alias)
        if program.name_of(alias) in CUDA_AUTOCASTS:
            code = f"functools.partial(torch.autocast, {spelling.device_text}, enabled={is_on})"
        elif _is_a_type(program, alias):
            code = "torch.amp.GradScaler"
        else:
            continue
        if not spelling.may_stay(program, alias):
            draft.replace(alias, draft.spell(code))
            yield draft.finding("this acts only on CUDA", "use the generic form")
    for call in program.calls("functools.partial"):
        is_autocast = call.args and program.name_of(call.args[0]) in AUTOCASTS
        is_cuda = constant(argument(call, 1, "device_type")) == "cuda"
        if is_autocast and is_cuda and not argument(call, 3, "enabled"):
            draft = Draft(program, spelling, call)
            draft.add_keyword(call, "enabled", draft.spell(is_on))
            yield draft.finding("this would act on the CPU too", "leave it off there")


def _is_a_type(program: Program, node: ast.expr) -> bool:
    """Whether it stands in an annotation or in `isinstance`."""
    for inner, outer in pairwise((node, *program.ancestors(node))):
        match outer:
            case ast.arg(annotation=a) | ast.AnnAssign(annotation=a) | ast.FunctionDef(returns=a):
                if inner is a:
                    return True
            case _ if program.called(outer) == "builtins.isinstance":
                return True
    return False


def _options(program: Program, call: ast.Call) -> dict[str, ast.expr] | None:
    """The arguments by name; None if some are unpacked."""
    name = program.called(call)
    order: tuple[str, ...] = ("device_type", "dtype", "enabled", "cache_enabled")
    if name in SCALERS:
        order = _SCALER_OPTIONS if name in CUDA_SCALERS else ("device", *_SCALER_OPTIONS)
    elif name in CUDA_AUTOCASTS:
        order = ("enabled", "dtype", "cache_enabled")
    given = ((option, argument(call, position, option)) for position, option in enumerate(order))
    found = {option: value for option, value in given if value}
    is_plain = all(o.arg and keyword(call, o.arg) for o in call.keywords)
    return found if is_plain and ast.Starred not in map(type, call.args) else None


def _device_type(draft: Draft, call: ast.Call) -> tuple[str, str]:
    """Code for the device's type, and for whether it is an accelerator."""
    own = device_at(draft.program, call)
    if own and is_device_object(draft.program, own, call):
        return f"{own}.type", draft.spell('{}.type != "cpu"', own)
    return draft.spell(draft.spelling.device_text), draft.spell("torch.accelerator.is_available()")


def _both(program: Program, enabled: ast.expr | None, is_on: str) -> str:
    if enabled is None or constant(enabled) is True:
        return is_on
    code = program.code(enabled)
    if any(check.node is enabled and check.answer for check in accelerator_checks(program)):
        return code
    return (
        f"({code}) and {is_on}"
        if type(enabled) in (ast.BoolOp, ast.IfExp)
        else f"{code} and {is_on}"
    )
