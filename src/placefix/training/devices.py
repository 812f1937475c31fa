"""How a program chooses its device."""

from __future__ import annotations

import ast

from placefix.interpreter.values import TEXT, Device, Tensor, Unknown
from placefix.semantic.caching import per_tree, remembered
from placefix.semantic.flow import assigned_to
from placefix.semantic.imports import bindings_of
from placefix.semantic.nodes import argument, constant, in_order, method_of
from placefix.semantic.syntax import Syntax
from placefix.source.file import SourceFile
from placefix.torchapi.checks import backend_in
from placefix.training.indices import is_index
from placefix.training.program import Program
from placefix.training.scripts import (
    files_linked_to,
    files_run_by,
)
from placefix.training.trainers import library_placements

XM = "torch_xla.core.xla_model"
XLA_DEVICES = ("torch_xla.device", "torch_xla.torch_xla.device", f"{XM}.xla_device")
_FUNCTIONS_OF_A_KEY = ("builtins.getattr", "builtins.hasattr", "builtins.setattr", "builtins.print")
_METHODS_OF_A_KEY = ("get", "pop", "setdefault", "add_argument", "print")


@remembered
def cuda_names(program: Program) -> list[ast.expr]:
    """The strings that name a CUDA device, each with whatever formats an index into it."""
    texts = (node for tree in program.trees.values() for node in _cuda_texts(program, tree))
    names = (_formatted(program, text) for text in texts)
    return [name for name in names if name and not _is_a_key(program, name)]


@per_tree
def _cuda_texts(syntax: Syntax, tree: ast.Module) -> list[ast.Constant]:
    return [node for node in syntax.every(ast.Constant, tree) if backend_in(node) == "cuda"]


def _formatted(program: Program, text: ast.Constant) -> ast.expr | None:
    """`f"cuda:{n}"`, given its `"cuda:"`; None if that is a piece of some other f-string."""
    parent = program.parent[text]
    whole = program.call_of(parent) if isinstance(parent, ast.Attribute) else parent
    if isinstance(whole, ast.expr) and backend_in(whole):
        return whole
    return None if isinstance(parent, ast.JoinedStr) else text


def index_in(program: Program, name: ast.expr) -> str | None:
    """Code for the index in one of the `cuda_names`, if it has one."""
    match name, program.parent[name]:
        case ast.Constant("cuda"), ast.Call(_, [_, index]) as call if (
            program.called(call) == "torch.device"
        ):
            return program.code(index)
        case ast.Constant(str(text)), _:
            return text[5:] if text[5:].isdigit() else None
        case ast.BinOp(_, _, ast.Call(function, [index])), _ if (
            program.resolve_qualified_name(function) == "builtins.str"
        ):
            pass
        case ast.BinOp(_, _, ast.Tuple([index]) | index), _:
            pass
        case ast.JoinedStr([_, ast.FormattedValue(index)]) | ast.Call(_, [index]) | ast.Call(
            _, [], [ast.keyword(_, index)]
        ), _:
            pass
        case _:
            return None
    is_number = is_index(program, index) or program.called(index).startswith("torch.")
    return ast.unparse(index) if is_number else f"int({ast.unparse(index)})"


@remembered
def names_a_second_gpu(program: Program) -> bool:
    """Whether the program may spread itself over GPUs, so that no one device is its device."""
    indices = [index_in(program, name) for name in cuda_names(program)]
    for call in program.every(ast.Call):
        is_naming = method_of(call) in ("cuda", "to") or is_device(program, call)
        indices += [str(constant(call.args[0]))] if is_naming and call.args else []
    return any(index and index.isdigit() and index != "0" for index in indices)


def _is_a_key(program: Program, node: ast.expr) -> bool:
    """Whether the string names a setting, as in `config["cuda"]`, rather than a device."""
    match program.parent[node]:
        case ast.Subscript() | ast.Expr() | ast.keyword("dest" | "help" | "name"):
            return True
        case ast.Dict(keys):
            return node in keys and "cpu" not in map(constant, keys)
        case ast.Call(ast.Attribute(_, method), given) if method in _METHODS_OF_A_KEY:
            return node in given[:1]
        case ast.Call(function, given):
            return (
                node in given[:2]
                and program.resolve_qualified_name(function) in _FUNCTIONS_OF_A_KEY
            )
    return False


def is_device_argument(program: Program, node: ast.expr) -> bool:
    """Whether PyTorch itself takes this expression as a device, so that no one sees its type."""
    parent = program.parent[node]
    if isinstance(parent, ast.keyword) and parent.arg == "device":
        call = program.parent[parent]
        return method_of(call) == "to" or Tensor in map(type, program.values(call))
    return isinstance(parent, ast.Call) and method_of(parent) == "to" and node in parent.args[:1]


@remembered
def has_cpu_switch(program: Program) -> bool:
    """Whether the user can still ask for the CPU."""
    for node in program.every(ast.Constant):
        if node.value == "cpu" and _is_an_alternative(program, node):
            return True
        if node.value in ("cuda", "xla") and _is_a_default(program, node):
            return True
    return False


def _is_a_default(program: Program, name: ast.expr) -> bool:
    """Whether the name is what an option or an environment variable falls back on."""
    match parent := program.parent[name]:
        case ast.keyword("default") | ast.BoolOp(ast.Or()):
            return True
        case ast.Call(function, [_, fallback]) if fallback is name:
            return (
                method_of(parent) == "get"
                or program.resolve_qualified_name(function) == "os.getenv"
            )
        case ast.IfExp(test):
            return "sys.argv" in map(program.resolve_qualified_name, program.within(test))
    return False


def _is_an_alternative(program: Program, cpu: ast.expr) -> bool:
    parent = program.parent[cpu]
    if isinstance(parent, ast.Call) and program.called(parent) == "torch.device":
        cpu, parent = parent, program.parent[parent]
    if isinstance(parent, ast.IfExp):
        # `"cuda" if "cuda" in device else "cpu"` only follows a choice made elsewhere.
        tested = {constant(node) for node in program.within(parent.test)}
        return not tested & {"cuda", "xla", "mps"}
    if isinstance(parent, ast.keyword):
        return parent.arg == "default"
    is_result = isinstance(parent, ast.Return) or assigned_to(program, cpu) is not None
    return is_result and any(program.within(program.scope_of(cpu), ast.If))


def is_device(program: Program, node: ast.expr) -> bool:
    """Whether the argument of a `.to()` is a device, rather than a type or another tensor."""
    return any(
        type(value) is Device or value is TEXT or (isinstance(value, Unknown) and value.is_device)
        for value in program.values(node)
    )


@remembered
def files_on_xla(program: Program) -> set[SourceFile]:
    """The files that run on an XLA device and on no other accelerator."""
    on_xla, on_others = [], []
    named = [node for node in program.every(ast.Constant) if node.value == "xla"]
    chosen: list[ast.expr] = [*program.calls(*XLA_DEVICES)]
    chosen += (
        node
        for node in named
        if program.called(program.parent[node]) == "torch.device" or assigned_to(program, node)
    )
    for node in chosen:
        if imports_xla_outright(program.tree_of(node)):
            on_xla.append(program.file_of(node))
    for node in cuda_names(program):
        call = next((n for n in program.enclosing(node) if isinstance(n, ast.Call)), None)
        is_precision = call and program.called(call).endswith((".autocast", ".GradScaler"))
        if not is_precision and not isinstance(program.parent[node], ast.Compare):
            on_others.append(program.file_of(node))
    on_others += (program.file_of(call) for call, _ in program.method_calls("cuda"))
    return files_run_by(program, on_xla) - files_run_by(program, on_others)


def imports_xla_outright(tree: ast.Module) -> bool:
    """Whether it imports torch_xla unconditionally, as no library with several back ends does."""
    imports = (node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom))
    return any(name.package == "torch_xla" for node in imports for _, name in bindings_of(node))


def moved_to(call: ast.AST) -> ast.expr | None:
    """The first argument of `x.to(...)`, unless it is plainly the CPU."""
    if not isinstance(call, ast.Call) or method_of(call) != "to":
        return None
    target = argument(call, 0, "device")
    return None if target is None or "cpu" in map(constant, in_order(target)) else target


@remembered
def files_with_a_device(program: Program) -> set[SourceFile]:
    """The files that are linked by calls to one that puts something on a device."""
    placing = (
        node
        for node in program.every(ast.Call)
        if ((to := moved_to(node) or argument(node, None, "device")) and is_device(program, to))
        or program.called(node).startswith("torch_xla.")
    )
    return files_linked_to(program, map(program.file_of, (*placing, *library_placements(program))))
