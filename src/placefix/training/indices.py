"""Which expressions are the index of a GPU, as `rank` is in `model.to(rank)`."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from placefix.interpreter.values import NUMBER, Constant, Device, DeviceTest
from placefix.semantic.caching import inferred, remembered
from placefix.semantic.conditions import compared_with
from placefix.semantic.flow import assigned_value
from placefix.semantic.guesses import looks_like_device_option
from placefix.semantic.nodes import argument, constant, is_store
from placefix.semantic.scopes import Variable, loads, lookup, variable_of
from placefix.semantic.signatures import positional_parameters
from placefix.training.options import options
from placefix.training.program import Program
from placefix.training.scripts import LAUNCHERS, worker_of
from placefix.training.variables import aliases, definitions

_INTEGERS = ("builtins.int", "torch.distributed.get_rank", "torch_xla.runtime.global_ordinal")


@inferred(False)
def is_index(program: Program, node: ast.expr) -> bool:
    """Whether something that is used as a device is just a number, which always means CUDA."""
    values = program.values(node)
    if values and all(
        v is NUMBER or isinstance(v, DeviceTest) or (type(v) is Constant and type(v.value) is int)
        for v in values
    ):
        return True
    if Device in map(type, values):
        return False
    sources: list[ast.expr | None] = []
    match node:
        case ast.Name():
            if variable_of(program, node) in _index_variables(program):
                return True
            sources += definitions(program, node) or ()
        case ast.Attribute(_, name) if not looks_like_device_option(name):
            if name in _index_attributes(program):
                return True
            sources += (assigned_value(program, n) for n in program.attributes(name) if is_store(n))
        case ast.BinOp(left, ast.Mod()):
            sources.append(left)
        case ast.Call():
            return program.called(node) in _INTEGERS
    return bool(sources) and all(source and is_index(program, source) for source in sources)


def is_index_at(program: Program, code: str, place: ast.AST) -> bool:
    """Like `is_index`, for a name or an attribute that an edit would write at some place."""
    uses: Iterable[ast.expr] = ()
    match ast.parse(code, mode="eval").body:
        case ast.Name(name):
            variable, named = (
                lookup(program, name, place),
                program.names(program.tree_of(place), name),
            )
            uses = (use for use in named if variable_of(program, use) == variable)
        case ast.Attribute(_, name) if not looks_like_device_option(name):
            uses = program.attributes(name)
    return any(is_index(program, use) for use in uses)


@remembered
def _gpu_arguments(program: Program) -> list[ast.expr]:
    """What the program gives where PyTorch takes a GPU, either by its index or as a device."""
    calls = [call for call, _ in program.method_calls("cuda")]
    given = [call.args[0] for call in calls + program.calls("torch.cuda.set_device") if call.args]
    for option in program.every(ast.keyword):
        if option.arg == "device_ids" and isinstance(option.value, ast.List | ast.Tuple):
            given += option.value.elts
    known = (node for node in given if Device not in map(type, program.values(node)))
    return [alias for node in known for alias in aliases(program, node)]


@remembered
def _index_attributes(program: Program) -> set[str]:
    """The integer options, and the attributes that select a GPU."""
    names = {node.attr for node in _gpu_arguments(program) if isinstance(node, ast.Attribute)}
    for name, calls in options(program).items():
        kinds = filter(None, (argument(call, None, "type") for call in calls))
        if "builtins.int" in map(program.resolve_qualified_name, kinds):
            names.add(name)
    return names


@remembered
def _index_variables(program: Program) -> set[Variable]:
    """A replica's first parameter, and the variables that select a GPU and are used as numbers."""
    workers = filter(None, (worker_of(program, call) for call in program.calls(*LAUNCHERS)))
    found = {variable_of(program, p) for w in workers for p in positional_parameters(w.args)[:1]}
    for node in _gpu_arguments(program):
        if isinstance(node, ast.Name) and any(_is_number(program, n) for n in loads(program, node)):
            found.add(variable_of(program, node))
    return found


def _is_number(program: Program, use: ast.Name) -> bool:
    """`rank == 0`, `rank * size + gpu`, `f"cuda:{rank}"` or `rank=rank`."""
    match parent := program.parent[use]:
        case ast.Compare():
            return isinstance(constant(compared_with(program, use)), int)
        case ast.keyword("rank"):
            return True
        case ast.BinOp(_, ast.Mult()) | ast.BinOp(ast.BinOp(_, ast.Mult()), ast.Add()):
            return True
        case ast.FormattedValue():
            return constant(program.children[program.parent[parent]][0]) == "cuda:"
    return False
