"""Mixed precision: autocast regions and gradient scalers."""

from __future__ import annotations

import ast

from placefix.semantic.caching import remembered
from placefix.semantic.nodes import method_of
from placefix.training.program import Program

CUDA_AUTOCASTS = ("torch.cuda.amp.autocast", "torch.cuda.amp.autocast_mode.autocast")
AUTOCASTS = ("torch.autocast", "torch.amp.autocast", "torch.amp.autocast_mode.autocast")
CUDA_SCALERS = ("torch.cuda.amp.GradScaler", "torch.cuda.amp.grad_scaler.GradScaler")
SCALERS = (
    *CUDA_SCALERS,
    "torch.GradScaler",
    "torch.amp.GradScaler",
    "torch.amp.grad_scaler.GradScaler",
    "torch_xla.amp.GradScaler",
)
HALVES = ("torch.float16", "torch.half")


@remembered
def uses_low_precision(program: Program) -> bool:
    halves = program.attributes("half", "float16", "bfloat16")
    return bool(halves or program.calls(*AUTOCASTS, *CUDA_AUTOCASTS))


@remembered
def scaler_calls(program: Program) -> list[tuple[ast.Call, ast.expr]]:
    """Each call of a method of a gradient scaler, and the scaler."""
    shown = {
        (program.file_of(call), ast.unparse(receiver))
        for call, receiver in program.method_calls("scale")
        if not program.callees(call)
        and method_of(program.parent[program.parent[call]]) == "backward"
    }
    return [
        (call, call.func.value)
        for call in program.every(ast.Call)
        if isinstance(call.func, ast.Attribute)
        and (
            program.kinds(call.func.value).intersection(SCALERS)
            or (shown and (program.file_of(call), ast.unparse(call.func.value)) in shown)
        )
    ]
