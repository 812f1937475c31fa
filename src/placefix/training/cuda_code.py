"""What a piece of code needs: CUDA itself, any accelerator, or nothing."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator

from placefix.interpreter.values import Device
from placefix.semantic.caching import remembered
from placefix.semantic.guesses import looks_like_cuda_code
from placefix.semantic.nodes import attribute_name, constant, method_of
from placefix.training.devices import cuda_names, moved_to
from placefix.training.program import Program

_COUNTERS = ("memory_allocated", "memory_reserved", "memory_cached")
_PORTABLE = ("torch.cuda.synchronize", "torch.cuda.set_device", "torch.cuda.amp.")
_LOG_LEVELS = ("print", "debug", "info", "warn", "warning", "error")
_QUERIES = ("builtins.", "torch.cuda.", "torch.backends.", "torch.accelerator.", "torch_xla.device")


def library_names(
    program: Program, is_wanted: Callable[[str], bool]
) -> Iterator[tuple[ast.expr, str]]:
    """Each whole reference to something of a library: `torch.cuda.Event`, but not its parts."""
    for node, name in _likely_references(program):
        if is_wanted(name) and program.name_of(node):
            yield node, name


@remembered
def _likely_references(program: Program) -> list[tuple[ast.expr, str]]:
    nodes: list[ast.expr] = [*program.every(ast.Attribute), *program.every(ast.Name)]
    whole = (node for node in nodes if _is_whole_reference(program, node))
    return [(node, name) for node in whole if (name := program.likely_name(node))]


def _is_whole_reference(program: Program, node: ast.AST) -> bool:
    is_reference = isinstance(node, (ast.Attribute, ast.Name))
    return is_reference and not isinstance(program.parent[node], ast.Attribute)


def imports_of(program: Program, packages: Iterable[str]) -> Iterator[tuple[ast.stmt, str]]:
    """Each import from one of these packages, and the package."""
    prefixes = tuple(f"{package}." for package in packages)
    for alias in program.every(ast.alias):
        is_plain = isinstance(program.parent[alias], ast.Import)
        name = (alias.name if is_plain else program.imported_by(alias).qualified_name) + "."
        for prefix in filter(name.startswith, prefixes):
            yield program.statement_of(alias), prefix.removesuffix(".")


def is_memory_counter(name: str) -> bool:
    """These answer 0 without a GPU."""
    return name.startswith("torch.cuda.") and name.endswith(_COUNTERS)


def needs_cuda(program: Program, root: ast.AST) -> bool:
    """Whether the code names a part of PyTorch, or an extension, that only CUDA has."""
    return any(_is_cuda_only(program, node) for node in program.within(root))


def _is_cuda_only(program: Program, node: ast.AST) -> bool:
    name = ""
    if _is_whole_reference(program, node):
        owner = node.value if isinstance(node, ast.Attribute) else node
        name = program.name_of(node) or program.name_of(owner)
    is_portable = name.startswith(_PORTABLE) or name.endswith(
        ("Tensor", ".is_available", ".device_count")
    )
    if constant(node) == "nccl" or attribute_name(node) == "pin_memory":
        return isinstance(node, ast.Constant) or bool(program.call_of(node))
    return looks_like_cuda_code(name) and not is_portable


def has_portable_work(program: Program, roots: Iterable[ast.AST]) -> bool:
    """Whether the code places or computes something that any accelerator should."""
    queue = list(roots)
    for node in queue:
        if (
            node in cuda_names(program)
            or moved_to(node)
            or method_of(node) == "cuda"
            or program.called(node).startswith((*_PORTABLE, "torch.accelerator."))
            or program.name_of(node).endswith(("Tensor", "DataParallel"))
        ):
            return True
        if not (isinstance(node, ast.Call) and _is_cuda_only(program, node.func)):
            queue += program.children[node]
    return False


def names_a_placement(program: Program, root: ast.AST) -> bool:
    """Whether the code names a device or a tensor type, or moves something."""
    return any(
        method_of(node) == "to"
        or program.name_of(node).endswith("Tensor")
        or (isinstance(node, ast.Call) and Device in map(type, program.values(node)))
        for node in program.within(root)
    )


def library_calls(program: Program, root: ast.AST) -> set[str]:
    return set(map(program.called, program.within(root, ast.Call)))


def only_shows(program: Program, statement: ast.AST) -> bool:
    """Whether it is a statement that prints or logs."""
    match statement:
        case ast.Expr(ast.Call() as call):
            return program.called_name(call) in _LOG_LEVELS
    return False


def only_asks(program: Program, test: ast.expr) -> bool:
    """Whether evaluating a condition can have no effect."""
    return not any(program.within(test, ast.NamedExpr)) and all(
        program.called(call).startswith(_QUERIES)
        or method_of(call) in ("get", "startswith", "keys")
        for call in program.within(test, ast.Call)
    )
