"""The files that the port has to read, by their syntax alone. Most of a library runs anywhere."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from placefix.migrate.common.cuda_left import CUDA_PACKAGES
from placefix.model.changes import FunctionNode
from placefix.semantic.definitions import names_bound
from placefix.semantic.graph import Group, ImportGraph
from placefix.semantic.guesses import looks_like_cuda_code, looks_like_device_option
from placefix.semantic.lines import nodes_near
from placefix.semantic.modules import SourceModule
from placefix.semantic.nodes import argument, attribute_name, parts_of
from placefix.semantic.project import LibraryName, ProjectName
from placefix.semantic.scopes import identifier
from placefix.semantic.signatures import defaults
from placefix.torchapi.names import names
from placefix.training.selection import script_files

# Apart from CUDA's own names, all that the steps of this target edit, report or ask for.
_NAMES = names(
    """accelerator mps xpu torch_xla nccl AVG DataParallel DistributedDataParallel GradScaler
    pin_memory non_blocking record_stream get_device manual_seed add_argument
    float64 double DoubleTensor complex128"""
) | {package.rpartition(".")[2] for package in CUDA_PACKAGES}


def files_to_port(graph: ImportGraph, group: Group) -> set[Path]:
    """The scripts, the modules that may need a GPU, and those that import what names CUDA."""
    sources = list(filter(None, map(graph.project.module, group)))
    if any(source.uses_member("set_default_tensor_type") for source in sources):
        return set(group)  # it changes what `torch.Tensor` makes anywhere
    tied = {source.file.path: list(_ties(source)) for source in sources}
    with_cuda = {
        ProjectName(path, name)
        for path, ties in tied.items()
        for top in {top for top, word in ties if looks_like_cuda_code(word)}
        for name in _globals_set_by(top)
    }
    return script_files(graph, group) | {
        path
        for source in sources
        if tied[path := source.file.path] or _uses(graph, source, with_cuda) or _may_index(source)
    }


def _ties(source: SourceModule) -> Iterator[tuple[ast.stmt, str]]:
    """Each word of the code that bears on the port, and the top-level statement that has it."""
    for top, node in nodes_near(source, (*_NAMES, "load", "type"), ("cud", "Cud", "CUD")):
        match node:
            case ast.Call(ast.Attribute(_, "type"), [], []):
                yield top, "type"
            case ast.Attribute(ast.Name(name), "load"):
                imported = source.globals.get(name)
                yield from [(top, "load")] if not imported or imported.package == "torch" else ()
            case _:
                yield from ((top, word) for word in _words(node) if _matters(word))


def _words(node: ast.AST) -> list[str]:
    match node:
        case ast.Constant(str(word)) if " " not in word:
            return word.split(".")
        case ast.Attribute(_, word) | ast.keyword(str(word)) | ast.arg(word) | ast.alias(word):
            return word.split(".")
        case ast.FunctionDef(word) | ast.ImportFrom(str(word)):
            return word.split(".")
    return []


def _matters(word: str) -> bool:
    return word in _NAMES or looks_like_cuda_code(word)


def _globals_set_by(top: ast.stmt) -> set[str]:
    return {top.name} if isinstance(top, FunctionNode | ast.ClassDef) else names_bound(top)


def _uses(graph: ImportGraph, source: SourceModule, definitions: set[ProjectName]) -> bool:
    """Whether it imports one of these, or something of PyTorch's that has another name here."""
    targets = graph[source.file.path].targets
    imported = (target.qualified_name for target in targets if isinstance(target, LibraryName))
    if any(name == "torch.load" or any(map(_matters, name.split("."))) for name in imported):
        return True
    has_modules = any(isinstance(target, ProjectName) and not target.name for target in targets)
    return (
        bool(source.star_imports)
        or not definitions.isdisjoint(targets)
        or (has_modules and source.uses_member(*{str(one.name) for one in definitions}))
    )


def _may_index(source: SourceModule) -> bool:
    """Whether a number of its own may be given as a device, which then means a GPU."""
    near = nodes_near(source, ["device"], ["to(", "to "])
    calls = (node for _, node in near if type(node) is ast.Call)
    given = [
        argument(call, 0 if _name(call.func) in ("to", "device") else None, "device")
        for call in calls
    ]
    seen: set[str] = set()
    while given:
        origins = [origin for value in filter(None, given) for origin in _origins(value)]
        if None in origins:
            return True
        fresh = set(filter(None, origins)) - seen
        seen |= fresh
        given = [value for _, node in nodes_near(source, fresh) for value in _stored(node, fresh)]
    return False


def _origins(value: ast.expr) -> list[str | None]:
    """The variables and attributes that a device comes from; None for what may be a number."""
    match value:
        case ast.Constant(None | str()) | ast.JoinedStr() | ast.Attribute(_, "dtype"):
            return []
        case ast.Name(name):
            return [name]
        case ast.Attribute(_, name) if looks_like_device_option(name) or "type" in name:
            return [name]
        case ast.Attribute(ast.Name("torch")) | ast.Call(ast.Attribute(ast.Name("torch"))):
            return []
        case ast.IfExp(_, first, second):
            return _origins(first) + _origins(second)
        case ast.BoolOp(_, parts) | ast.Tuple(parts):
            return [origin for part in parts for origin in _origins(part)]
    return [None]


def _stored(node: ast.AST, names: set[str]) -> Iterator[ast.expr | None]:
    """What the node gives to a variable or an attribute that has one of these names."""
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                for part, inner in parts_of(target).items():
                    yield parts_of(value).get(part, value) if _name(inner) in names else None
        case (
            ast.AnnAssign(target, _, value) | ast.NamedExpr(target, value) | ast.For(target, value)
        ):
            yield value if names & set(map(_name, parts_of(target).values())) else None
        case ast.arguments():
            yield from (value for arg, value in defaults(node).items() if arg.arg in names)


def _name(node: ast.expr) -> str:
    return identifier(node) or attribute_name(node)
