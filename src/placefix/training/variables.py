"""Where a variable is bound and used."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from placefix.interpreter.values import Namespace, Unknown
from placefix.model.changes import FunctionNode
from placefix.source.file import SourceFile
from placefix.training.program import Program, constant, keyword, remembered, start
from placefix.training.syntax import index_of

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
Variable = tuple[ast.AST, str]  # the scope that owns it, and its name


@remembered
def _owners(program: Program, tree: ast.Module, name: str) -> set[ast.AST]:
    """The scopes and comprehensions of a file that bind a name."""
    index = index_of(tree)
    owners = {program.scope_of(n) for n in index.bindings.get(name, ()) if isinstance(n, ast.arg)}
    for node in index.names.get(name, ()):
        if not isinstance(node.ctx, ast.Load):
            clause = next(
                (n for n in program.enclosing(node) if type(n) is ast.comprehension), None
            )
            owners.add(program.parent[clause] if clause else program.scope_of(node))
    outer = (*index.by_type[ast.Global], *index.by_type[ast.Nonlocal])
    return owners - {program.scope_of(statement) for statement in outer if name in statement.names}


@remembered
def variable_of(program: Program, node: ast.Name | ast.arg) -> Variable:
    name, tree = node.id if isinstance(node, ast.Name) else node.arg, program.tree_of(node)
    owners = _owners(program, tree, name)
    for outer in program.ancestors(node):
        is_hidden = isinstance(outer, ast.ClassDef) and outer is not program.scope_of(node)
        if outer in owners and not is_hidden:
            return outer, name
    return tree, name


def is_bound_in(program: Program, scope: ast.AST, name: str) -> bool:
    return scope in _owners(program, program.tree_of(scope), name)


@remembered
def _mentions(program: Program, tree: ast.Module, name: str) -> dict[Variable, list[ast.Name]]:
    found = defaultdict(list)
    for node in index_of(tree).names.get(name, ()):
        found[variable_of(program, node)].append(node)
    return found


def mentions(program: Program, node: ast.Name | ast.arg) -> list[ast.Name]:
    variable = variable_of(program, node)
    return _mentions(program, program.tree_of(node), variable[1])[variable]


def loads(program: Program, node: ast.Name | ast.arg) -> list[ast.Name]:
    return [name for name in mentions(program, node) if isinstance(name.ctx, ast.Load)]


def stores(program: Program, node: ast.Name | ast.arg) -> list[ast.Name]:
    return [name for name in mentions(program, node) if not isinstance(name.ctx, ast.Load)]


def parameter_of(program: Program, name: ast.Name) -> ast.arg | None:
    scope, _ = variable_of(program, name)
    if not isinstance(scope, FunctionNode | ast.Lambda):
        return None
    declared = (arg for arg in ast.walk(scope.args) if isinstance(arg, ast.arg))
    return next((arg for arg in declared if arg.arg == name.id), None)


def is_shared(program: Program, name: ast.Name) -> bool:
    """Whether code outside the function or module body that owns the variable mentions it."""
    scope, _ = variable_of(program, name)
    if isinstance(scope, ast.ClassDef):
        return True
    if isinstance(scope, ast.Module) and is_imported(program, name):
        return True
    return any(program.scope_of(other) is not scope for other in mentions(program, name))


def is_imported(program: Program, name: ast.Name) -> bool:
    """Whether another file may reach this variable of a module."""
    file = program.file_of(name)
    module = file.path.parent.name if file.path.stem == "__init__" else file.path.stem
    return bool(_importers(program).get(module, set()) - {file})


@remembered
def _importers(program: Program) -> dict[str, set[SourceFile]]:
    """The files that have each word in one of their imports."""
    found = defaultdict(set)
    for file, names in program.imports.items():
        for word in ".".join(names.values()).split("."):
            found[word].add(file)
    return found


def assigned_value(program: Program, target: ast.expr) -> ast.expr | None:
    """What a plain assignment gives this target, also in `a, b = x, y`."""
    match parent := program.parent[target]:
        case ast.Assign(targets, value) if target in targets:
            return value
        case ast.AnnAssign(own, _, optional) if own is target:
            return optional
        case ast.Tuple(names) | ast.List(names):
            whole = assigned_value(program, parent)
            if isinstance(whole, ast.Tuple | ast.List) and len(whole.elts) == len(names):
                return whole.elts[names.index(target)]
    return None


def assigned_to(program: Program, value: ast.expr) -> ast.expr | None:
    """The one target that an expression is assigned to, also in `a, b = x, y`."""
    match parent := program.parent[value]:
        case ast.Assign([target], own) | ast.AnnAssign(target, _, own) if own is value:
            return target
        case ast.Tuple(values):
            whole = assigned_to(program, parent)
            if isinstance(whole, ast.Tuple) and len(whole.elts) == len(values):
                return whole.elts[values.index(value)]
    return None


@remembered
def reaching(program: Program, name: ast.Name) -> list[ast.Name]:
    """The bindings that a use may see: the last that surely ran before it, and any since."""
    here, found = program.statement_of(name), []
    bindings = stores(program, name)
    for store in reversed(bindings):
        statement = program.statement_of(store)
        is_header = isinstance(statement, ast.For) and statement is not here
        if program.scope_of(store) is not program.scope_of(name):
            return bindings
        if start(statement) < start(here):
            found.append(store)
            around = statement if is_header else program.parent[statement]
            while isinstance(around, ast.With):
                statement, around = around, program.parent[around]
            block = [statement] if is_header else program.after(statement)
            if any(program.is_within(name, later) for later in block):
                return found + _from_last_iteration(program, name, store)
    return found + _from_last_iteration(program, name) if parameter_of(program, name) else bindings


def _from_last_iteration(
    program: Program, name: ast.Name, sure: ast.Name | None = None
) -> list[ast.Name]:
    """The later bindings that come round to a use, in loops that leave out the `sure` one."""
    here = program.statement_of(name)
    loops = [
        loop
        for loop in program.enclosing(name)
        if isinstance(loop, ast.While) or (isinstance(loop, ast.For) and loop is not here)
        if not (sure and program.is_within(sure, loop))
    ]
    later = (n for n in stores(program, name) if start(program.statement_of(n)) >= start(here))
    return [store for store in later if program.is_within(store, loops[-1])] if loops else []


@remembered
def definitions(program: Program, node: ast.expr) -> list[ast.expr] | None:
    """The expressions that gave a name its value, or that a call returns; None if unknown."""
    found: list[ast.expr | None] = []
    if isinstance(node, ast.Name):
        for store in reaching(program, node):
            value, whole = assigned_value(program, store), program.parent[store]
            if not value and isinstance(whole, ast.Tuple):
                found += _returned_at(program, whole, store)
            else:
                found.append(value)
        if not found and (parameter := parameter_of(program, node)):
            function = program.scope_of(parameter)
            found += (passed(program, call, parameter) for call in program.callers(function))
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        found += (parts_of(whole).get(node.slice.value) for whole in _displays(program, node.value))
    for callee in program.callees(node):
        found += returned(program, callee)
    known = [value for value in found if value]
    return known if known and len(known) == len(found) else None


def parts_of(result: ast.expr) -> dict[object, ast.expr]:
    """What a function returns, by position or key; under None if it is a single value."""
    if isinstance(result, ast.Tuple):
        return dict(enumerate(result.elts))
    if isinstance(result, ast.Dict) and all(map(constant, result.keys)):
        return dict(zip(map(constant, result.keys), result.values, strict=True))
    return {None: result}


def _displays(program: Program, node: ast.expr) -> list[ast.expr]:
    """The expressions at which an object began, if nothing can have changed its items since."""
    queue, found = [node], []
    for source in queue:
        if isinstance(source, ast.Name):
            users = (program.parent[use] for use in loads(program, source))
            if any(
                isinstance(getattr(user, "ctx", None), ast.Store) or _is_update(user)
                for user in users
            ):
                return []
        earlier = definitions(program, source) if isinstance(source, ast.Name | ast.Call) else None
        queue += (one for one in earlier or () if one not in queue)
        found += [] if earlier else [source]
    return found


def _is_update(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in ("update", "setdefault")


def ingredients(program: Program, name: ast.Name) -> list[ast.expr] | None:
    """Like `definitions`, but also for a variable that is updated in place."""
    statements = [(store, program.parent[store]) for store in stores(program, name)]
    if not any(isinstance(statement, ast.AugAssign) for _, statement in statements):
        return definitions(program, name)
    values = [
        s.value if isinstance(s, ast.AugAssign) else assigned_value(program, n)
        for n, s in statements
    ]
    return None if None in values or parameter_of(program, name) else [v for v in values if v]


def _returned_at(program: Program, targets: ast.Tuple, target: ast.expr) -> list[ast.expr | None]:
    call, size = assigned_value(program, targets), len(targets.elts)
    results = definitions(program, call) if isinstance(call, ast.Call) else None
    return [
        result.elts[targets.elts.index(target)]
        if isinstance(result, ast.Tuple) and len(result.elts) == size
        else None
        for result in results or [targets.elts[0]]
    ]


@remembered
def returned(program: Program, function: FunctionNode | ast.Lambda) -> list[ast.expr | None]:
    if isinstance(function, ast.Lambda):
        return [function.body]
    exits = (node for node in ast.walk(function) if isinstance(node, ast.Return))
    return [node.value for node in exits if program.scope_of(node) is function]


def passed(program: Program, call: ast.Call, parameter: ast.arg) -> ast.expr | None:
    """The argument that a call gives for a parameter of the function it calls."""
    if named := keyword(call, parameter.arg):
        return named.value
    function = program.scope_of(parameter)
    assert isinstance(function, FunctionNode | ast.Lambda)
    positional = [*function.args.posonlyargs, *function.args.args]
    if isinstance(program.parent[function], ast.ClassDef) and isinstance(function, FunctionNode):
        is_static = any(ast.unparse(d) == "staticmethod" for d in function.decorator_list)
        positional = positional[0 if is_static else 1 :]
    if any(isinstance(given, ast.Starred) for given in call.args):
        return None
    return dict(zip(positional, call.args, strict=False)).get(parameter)


def receiving(program: Program, value: ast.expr) -> list[ast.arg]:
    """The parameters of the project's own functions that an argument is passed to."""
    call = program.parent[value]
    call = program.parent[call] if isinstance(call, ast.keyword) else call
    return [
        parameter
        for function in program.callees(call)
        for parameter in ast.walk(function.args)
        if isinstance(parameter, ast.arg)
        and isinstance(call, ast.Call)
        and passed(program, call, parameter) is value
    ]


def has_known_callers(program: Program, function: FunctionNode) -> bool:
    """Whether the function is reached only by calls that are seen, and that reach no other."""
    callers = program.callers(function)
    if not callers or any(len(program.callees(call)) > 1 for call in callers):
        return False
    is_method = isinstance(program.parent[function], ast.ClassDef)
    references: list[ast.expr] = [*program.attributes(function.name)]
    for tree in program.trees.values():
        references += index_of(tree).names.get(function.name, ())
    for node in references:
        parent = program.parent[node]
        if getattr(parent, "func", None) is node and program.callees(parent):
            continue
        if isinstance(node, ast.Name):
            if not is_method and variable_of(program, node)[0] is program.tree_of(node):
                return False
            continue
        assert isinstance(node, ast.Attribute)
        for owner in program.values(node.value):
            may_have_it = type(owner) is Unknown or bool(getattr(owner, "cls", None))
            if type(owner) is Namespace or (is_method and may_have_it):
                return False
    return True


@remembered
def names_in(program: Program, root: ast.AST) -> set[str]:
    """Every name that is bound or used anywhere under `root`."""
    found = set()
    for node in ast.walk(root):
        match node:
            case ast.Name(name) | ast.arg(name) | ast.FunctionDef(name) | ast.ClassDef(name):
                found.add(name)
            case ast.alias(name, alias):
                found.add(alias or name.partition(".")[0])
    return found


def fresh_name(taken: set[str], *wishes: str) -> str:
    def candidates() -> Iterator[str]:
        yield from wishes
        yield from (f"{wishes[0]}_{number}" for number in count(2))

    return next(name for name in candidates() if name not in taken)


def claim_name(program: Program, root: ast.AST, wish: str) -> str:
    """A name that nothing under `root` has, and that no other fix of this round will be given."""
    taken = program.memo.setdefault((claim_name, root), set(names_in(program, root)))
    taken.add(name := fresh_name(taken, wish))
    return name
