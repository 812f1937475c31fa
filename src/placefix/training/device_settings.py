"""The variables, options and settings through which a CPU script names its device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import argument, constant, is_store, method_of
from placefix.training.anchors import device_at, is_ready
from placefix.training.cpu_scripts import placements
from placefix.training.devices import cuda_names, is_device
from placefix.training.imports import after_imports
from placefix.training.learners import host_leaves, models_in_use, unmoved_models
from placefix.training.program import Program
from placefix.training.provenance import beginnings, option_name
from placefix.training.scripts import scripts_with

_PARSERS = ("parse_args", "parse_known_args")


def cpu_settings(program: Program) -> Iterator[ast.Constant]:
    """Each `"cpu"` that is the device of a script with a model, wherever that script runs."""
    learning = scripts_with(program, (*models_in_use(program), *host_leaves(program)))
    choosing = {
        program.file_of(name) for name in cuda_names(program) if not _is_a_choice(program, name)
    }
    given = {device for _, device in placements(program) if device}
    stored = {source for device in given for source in beginnings(program, device)}
    for name in program.every(ast.Constant):
        if name.value != "cpu" or program.file_of(name) not in learning - choosing:
            continue
        parent = program.parent[name]
        whole = parent if isinstance(parent, ast.Call) and is_device(program, parent) else name
        if isinstance(parent, ast.IfExp) or name in given or whole in given:
            continue
        is_setting = isinstance(parent, ast.keyword | ast.Dict) or assigned_to(program, whole)
        if name in stored or (is_setting and (whole is not name or _is_default(program, name))):
            yield name


def _is_a_choice(program: Program, name: ast.expr) -> bool:
    """Whether the name is only offered or tested for, as in `choices=["cpu", "cuda"]`."""
    return isinstance(program.parent[name], ast.List | ast.Tuple | ast.Set | ast.Compare)


def _is_default(program: Program, name: ast.expr) -> bool:
    return any(argument(option, None, "default") is name for option in _device_options(program))


@remembered
def _device_options(program: Program) -> list[ast.Call]:
    """The `add_argument` calls whose default names a device."""
    return [
        call
        for call, _ in program.method_calls("add_argument")
        if (default := argument(call, None, "default"))
        if any(constant(node) in ("cpu", "cuda") for node in program.within(default))
    ]


def option_at(program: Program, node: ast.AST) -> str | None:
    """`args.device`, if the script has such an option and its arguments are at hand here."""
    statement, script = program.statement_of(node), scripts_with(program, [node])
    options = (call for call in _device_options(program) if program.file_of(call) in script)
    if option := next(options, None):
        for scope in dict.fromkeys((program.scope_of(statement), program.tree_of(statement))):
            for name in program.own(scope, ast.Name):
                is_parsed = any(method_of(s) in _PARSERS for s in beginnings(program, name))
                if is_parsed and not is_store(name) and is_ready(program, name, statement):
                    return f"{name.id}.{option_name(option)}"
    return None


def late_choices(program: Program) -> Iterator[ast.Assign]:
    """The `device = ...` lines that need only `torch`, and that a model's line cannot see."""
    sites = (*unmoved_models(program), *host_leaves(program))
    waiting = {program.tree_of(site) for site in sites if not device_at(program, site)}
    for statement in (s for tree in waiting for s in program.every(ast.Assign, tree)):
        match statement:
            case ast.Assign([ast.Name() as target], value) if is_device(program, value):
                tree = program.tree_of(statement)
                is_only = list(filter(is_store, program.names(tree, target.id))) == [target]
                needs = (program.name_of(name) for name in program.within(value, ast.Name))
                is_first = statement is after_imports(program, statement) and statement in tree.body
                is_gpu = any(name in cuda_names(program) for name in program.within(value))
                if is_only and is_gpu and not is_first and set(needs) == {"torch"}:
                    yield statement
