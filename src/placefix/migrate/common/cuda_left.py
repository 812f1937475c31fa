"""Report every use of CUDA that is still there."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import constant
from placefix.training.cuda_code import imports_of, library_names
from placefix.training.devices import cuda_names
from placefix.training.program import Program

NAME = "cuda-left"
CONSEQUENCE = Consequence.CRASH

CUDA_PACKAGES = {
    "apex": "use `torch.autocast` and the optimizers and layers of PyTorch",
    "bitsandbytes": "use an optimizer from `torch.optim` and unquantized layers",
    "cudf": "use pandas",
    "cupy": "use NumPy or PyTorch",
    "deepspeed": "use the target's own sharding",
    "flash_attn": "use `torch.nn.functional.scaled_dot_product_attention`",
    "numba.cuda": "write the kernel with PyTorch operators",
    "nvidia": "use the matching PyTorch or torchvision code",
    "pycuda": "write the kernel with PyTorch operators",
    "pynvml": "remove the GPU monitoring",
    "tensorrt": "run the PyTorch model itself",
    "torch.utils.cpp_extension": "write the extension with PyTorch operators",
    "transformer_engine": "use the layers of PyTorch",
    "triton": "write the kernel with PyTorch operators",
    "xformers": "use `torch.nn.functional.scaled_dot_product_attention`",
}
_MODULES = ("torch.cuda.", "torch.backends.cuda.", "torch.backends.cudnn.")
_NEVER_RAISE = (
    "CUDA_VISIBLE_DEVICES",
    "torch.backends.",
    "torch.cuda.OutOfMemoryError",
    "torch.profiler.",
)
_TEXTS = {
    "nccl": "use the target's own process group",
    "CUDA_VISIBLE_DEVICES": "remove it: it selects nothing here",
}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for node, package in _needed_packages(program):
        if not spelling.may_stay(program, node):
            yield advice(program, node, f"`{package}` works only with CUDA", CUDA_PACKAGES[package])
    by_hand = f"remove it, or replace it with what works on {spelling.title}"
    for node, reason in _uses(program):
        if not spelling.may_stay(program, node):
            name = program.name_of(node) or str(constant(node))
            is_compared = name == "nccl" and isinstance(program.parent[node], ast.Compare)
            is_harmless = is_compared or name.startswith(_NEVER_RAISE)
            consequence = Consequence.NOTE if is_harmless else CONSEQUENCE
            yield advice(program, node, reason, _TEXTS.get(name, by_hand), consequence)


def _needed_packages(program: Program) -> Iterator[tuple[ast.stmt | ast.expr, str]]:
    """Each import of a package for CUDA; if it is allowed to fail, the file's first use."""
    optional = set()
    for statement, package in imports_of(program, CUDA_PACKAGES):
        if isinstance(program.parent[statement], ast.Try):
            optional.add((program.file_of(statement), package))
        else:
            yield statement, package
    prefixes = tuple(f"{package}." for _, package in optional)
    for node, name in library_names(program, lambda name: name.startswith(prefixes)):
        for package in (package for package in CUDA_PACKAGES if name.startswith(f"{package}.")):
            if (program.file_of(node), package) in optional:
                optional.remove((program.file_of(node), package))
                yield node, package


def _is_of_cuda(name: str) -> bool:
    return name.startswith(_MODULES) or name.endswith("ProfilerActivity.CUDA")


def _uses(program: Program) -> Iterator[tuple[ast.expr, str]]:
    for node, name in library_names(program, _is_of_cuda):
        yield node, f"`{name}` works only with CUDA"
    for call, _ in program.method_calls("cuda", "record_stream"):
        if not program.callees(call):
            yield call, "this call needs a GPU"
    for text in cuda_names(program):
        yield text, "this names a CUDA device"
    for word in program.every(ast.Constant):
        if isinstance(word.value, str) and word.value in _TEXTS:
            yield word, f"`{word.value}` is for CUDA"
        elif isinstance(word.value, str) and word.value.startswith("torch.cuda."):
            yield word, f"`{word.value}` works only with CUDA"
