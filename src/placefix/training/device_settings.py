"""The variables, options and settings through which a CPU script names its device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to, assigned_value
from placefix.semantic.nodes import argument, constant, is_store, method_of
from placefix.training.anchors import device_at, is_ready
from placefix.training.cpu_scripts import cpu_only_files, placements
from placefix.training.devices import cuda_names, is_device
from placefix.training.imports import after_imports
from placefix.training.learners import models_in_use, unmoved_models
from placefix.training.leaves import host_leaves
from placefix.training.program import Program
from placefix.training.provenance import beginnings, option_name, provenance
from placefix.training.scripts import scripts_with
from placefix.training.whereabouts import runs_on_device


def cpu_settings(program: Program) -> Iterator[ast.Constant]:
    """Each `"cpu"` that is the device of a script with a model, wherever that script runs."""
    names = [name for name in program.every(ast.Constant) if name.value == "cpu"]
    if cpu_only_files(program).isdisjoint(map(program.file_of, names)):
        return  # what follows is slow on a large library
    learning = scripts_with(program, (*models_in_use(program), *host_leaves(program)))
    choosing = {
        program.file_of(name) for name in cuda_names(program) if not _is_a_choice(program, name)
    }
    files = (learning & cpu_only_files(program)) - choosing
    names = [name for name in names if program.file_of(name) in files]
    given = {device for _, device in placements(program) if device} if names else set()
    stored = {source for device in given for source in beginnings(program, device)}
    for name in names:
        parent = program.parent[name]
        whole = parent if isinstance(parent, ast.Call) and is_device(program, parent) else name
        if isinstance(parent, ast.IfExp) or whole in given:
            continue
        is_object = whole is not name and assigned_to(program, whole)
        if name in stored or is_object or _is_idle(program, whole):
            yield name


def _is_idle(program: Program, setting: ast.expr) -> bool:
    """Whether it is an option, a variable or an entry that the script at most prints."""
    is_stored = (
        assigned_to(program, setting)
        or any(argument(call, None, "default") is setting for call in _device_options(program))
        or (isinstance(table := program.parent[setting], ast.Dict) and _is_own(program, table))
    )
    reads = (
        node
        for kind in (ast.Name, ast.Attribute, ast.Subscript)
        for node in program.every(kind, program.tree_of(setting))
        if not is_store(node) and setting in provenance(program, node)[1:2]
    )
    return bool(is_stored) and all(_is_printed(program, node) for node in reads)


def _is_own(program: Program, table: ast.Dict) -> bool:
    """Whether the script reads its entries, and gives it to no library whole."""
    keys = {constant(key) for key in table.keys}
    spread = (option.value for option in program.every(ast.keyword) if option.arg is None)
    return any(constant(item.slice) in keys for item in program.every(ast.Subscript)) and not any(
        table in provenance(program, value) for value in spread
    )


def _is_printed(program: Program, node: ast.expr) -> bool:
    return any(program.called(outer) == "builtins.print" for outer in program.enclosing(node))


def _is_a_choice(program: Program, name: ast.expr) -> bool:
    """Whether the name is only offered or tested for, as in `choices=["cpu", "cuda"]`."""
    return isinstance(program.parent[name], ast.List | ast.Tuple | ast.Set | ast.Compare)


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
    """`args.device`, if the script has such an option and all that needs a device can see it."""
    script = scripts_with(program, [node])
    sites = (*unmoved_models(program), *host_leaves(program))
    others = (site for site in sites if program.file_of(site) in script)
    is_enough = has_own_option(program, node) or all(_option_at(program, s) for s in others)
    return _option_at(program, node) if is_enough else None


def has_own_option(program: Program, node: ast.AST) -> bool:
    """Whether the script already puts something on a device that an option names."""
    defaults = {argument(option, None, "default") for option in _options_of(program, node)}
    devices = (device for _, device in placements(program) if device) if defaults else ()
    return any(not defaults.isdisjoint(provenance(program, device)) for device in devices)


def _options_of(program: Program, node: ast.AST) -> list[ast.Call]:
    script = scripts_with(program, [node])
    return [call for call in _device_options(program) if program.file_of(call) in script]


def _option_at(program: Program, node: ast.AST) -> str | None:
    statement = program.statement_of(node)
    scopes = dict.fromkeys((program.scope_of(statement), program.tree_of(statement)))
    for option in _options_of(program, node):
        for name in (name for scope in scopes for name in program.own(scope, ast.Name)):
            value = assigned_value(program, name) if is_store(name) else name
            sources = beginnings(program, value) if value else ()
            is_parsed = any(method_of(source) == "parse_args" for source in sources)
            if is_parsed and is_ready(program, name, statement):
                return f"{name.id}.{option_name(option)}"
    return None


def model_at(program: Program, node: ast.AST) -> tuple[ast.expr, ast.stmt] | None:
    """A moved model that this function runs, and the outermost loop here that can name it."""
    around = [n for n in program.enclosing(node) if isinstance(n, ast.For | ast.While)]
    models = (call.func for call in program.own(program.scope_of(node), ast.Call))
    for model in (model for model in models if runs_on_device(program, model)):
        for statement in (*reversed(around), program.statement_of(node)):
            if is_ready(program, model, statement):
                return model, statement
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
