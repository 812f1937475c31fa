"""Which variable a name means, and where that variable is bound and used."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, count
from typing import NamedTuple

from placefix.model.changes import FunctionNode
from placefix.semantic.caching import per_tree, remembered
from placefix.semantic.signatures import positional_parameters
from placefix.semantic.syntax import SCOPES, Syntax

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DECLARATIONS: tuple[type[ast.AST], ...] = (
    *(ast.arg, ast.alias, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
    *(ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping),
)


class Variable(NamedTuple):
    scope: ast.AST  # a module, class, function or comprehension
    name: str


class DottedPath(NamedTuple):
    """`a.b.c`. The root of `self.b.c` is the class, so that it is equal in all its methods."""

    root: Variable | ast.ClassDef
    attributes: tuple[str, ...]


def identifier(node: ast.AST) -> str | None:
    """The name that a node binds or uses."""
    match node:
        case ast.Name(name) | ast.arg(name) | ast.ClassDef(name):
            return name
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            return name
        case ast.alias(module, alias):
            return alias or module.partition(".")[0]
        case ast.ExceptHandler(name=optional) | ast.MatchMapping(rest=optional):
            return optional
        case ast.MatchAs(name=optional) | ast.MatchStar(name=optional):
            return optional
    return None


def _visible_scopes(syntax: Syntax, node: ast.AST) -> Iterator[ast.AST]:
    """The scopes around a node, innermost first.

    Decorators, defaults, bases and a comprehension's first iterable are evaluated outside.
    """
    path = [node]
    for outer in syntax.ancestors(node):
        if isinstance(outer, COMPREHENSIONS):
            is_inside = outer.generators[0].iter not in path[-2:]
        elif isinstance(outer, ast.Lambda):
            is_inside = path[-1] is outer.body or (isinstance(node, ast.arg) and len(path) == 2)
        else:
            is_inside = isinstance(outer, SCOPES) and (
                isinstance(path[-1], ast.stmt) or isinstance(node, ast.arg)
            )
        if is_inside:
            yield outer
        path.append(outer)


def _binding_scope(syntax: Syntax, binding: ast.AST) -> ast.AST:
    is_walrus = isinstance(syntax.parent[binding], ast.NamedExpr)
    return syntax.scope_of(binding) if is_walrus else next(_visible_scopes(syntax, binding))


@per_tree
def _declarations(syntax: Syntax, tree: ast.Module) -> dict[str | None, list[ast.AST]]:
    found = defaultdict(list)
    for node in (node for kind in _DECLARATIONS for node in syntax.every(kind, tree)):
        found[identifier(node)].append(node)
    return found


def _bindings_named(syntax: Syntax, tree: ast.Module, name: str) -> list[ast.AST]:
    targets = (node for node in syntax.names(tree, name) if not isinstance(node.ctx, ast.Load))
    return [*_declarations(syntax, tree).get(name, ()), *targets]


@per_tree
def _owners(syntax: Syntax, tree: ast.Module, name: str) -> dict[ast.AST, ast.AST]:
    """Each scope that decides what a name means, and the scope of that variable."""
    scopes = (_binding_scope(syntax, node) for node in _bindings_named(syntax, tree, name))
    owners = {scope: scope for scope in scopes}
    for declared in syntax.every(ast.Global, tree):
        if name in declared.names:
            owners[syntax.scope_of(declared)] = tree
    for inherited in syntax.every(ast.Nonlocal, tree):
        if name in inherited.names:
            owners.pop(syntax.scope_of(inherited), None)
    return owners


def lookup(syntax: Syntax, name: str, at: ast.AST) -> Variable:
    """The variable that `name` would mean if it were written in place of a node."""
    owners = _owners(syntax, tree := syntax.tree_of(at), name)
    if any(scope is not tree for scope in owners):
        for depth, scope in enumerate(_visible_scopes(syntax, at)):
            if scope in owners and not (depth and isinstance(scope, ast.ClassDef)):
                return Variable(owners[scope], name)
    return Variable(tree, name)


@remembered
def variable_of(syntax: Syntax, node: ast.Name | ast.arg) -> Variable:
    return lookup(syntax, node.id if isinstance(node, ast.Name) else node.arg, node)


def is_bound_in(syntax: Syntax, scope: ast.AST, name: str) -> bool:
    return _owners(syntax, syntax.tree_of(scope), name).get(scope) is scope


@per_tree
def _bindings(syntax: Syntax, tree: ast.Module, name: str) -> dict[Variable, list[ast.AST]]:
    found = defaultdict(list)
    for node in _bindings_named(syntax, tree, name):
        found[lookup(syntax, name, node)].append(node)
    return found


def bindings(syntax: Syntax, variable: Variable) -> list[ast.AST]:
    """All that binds a variable: targets, parameters, imports, definitions and patterns."""
    return _bindings(syntax, syntax.tree_of(variable.scope), variable.name)[variable]


@per_tree
def _mentions(syntax: Syntax, tree: ast.Module, name: str) -> dict[Variable, list[ast.Name]]:
    found = defaultdict(list)
    for node in syntax.names(tree, name):
        found[variable_of(syntax, node)].append(node)
    return found


def mentions(syntax: Syntax, node: ast.Name | ast.arg) -> list[ast.Name]:
    variable = variable_of(syntax, node)
    return _mentions(syntax, syntax.tree_of(node), variable[1])[variable]


def is_mentioned_in(syntax: Syntax, variable: Variable, root: ast.AST) -> bool:
    """Unlike another variable of the same name."""
    every = _mentions(syntax, syntax.tree_of(root), variable.name)[variable]
    return any(root in syntax.ancestors(name) for name in every)


def loads(syntax: Syntax, node: ast.Name | ast.arg) -> list[ast.Name]:
    return [name for name in mentions(syntax, node) if isinstance(name.ctx, ast.Load)]


def stores(syntax: Syntax, node: ast.Name | ast.arg) -> list[ast.Name]:
    return [name for name in mentions(syntax, node) if not isinstance(name.ctx, ast.Load)]


def parameter_of(syntax: Syntax, name: ast.Name) -> ast.arg | None:
    declared = bindings(syntax, variable_of(syntax, name))
    return next((node for node in declared if isinstance(node, ast.arg)), None)


def receiver_parameter(syntax: Syntax, function: ast.AST) -> ast.arg | None:
    """A method's `self` or `cls`, whatever it is called."""
    if not (isinstance(function, FunctionNode) and type(syntax.scope_of(function)) is ast.ClassDef):
        return None
    if "staticmethod" in map(identifier, function.decorator_list):
        return None
    return next(iter(positional_parameters(function.args)), None)


def is_receiver(syntax: Syntax, node: ast.AST) -> bool:
    """Whether it is a use of a method's `self` or `cls`."""
    parameter = parameter_of(syntax, node) if isinstance(node, ast.Name) else None
    return bool(parameter and parameter is receiver_parameter(syntax, syntax.scope_of(parameter)))


def path_of(syntax: Syntax, node: ast.AST) -> DottedPath | None:
    """What a name or a chain of attributes refers to; None for any other expression."""
    if isinstance(node, ast.Attribute) and (base := path_of(syntax, node.value)):
        return DottedPath(base.root, (*base.attributes, node.attr))
    if not isinstance(node, ast.Name):
        return None
    variable = variable_of(syntax, node)
    cls = syntax.class_of(variable.scope) if is_receiver(syntax, node) else None
    return DottedPath(cls or variable, ())


@remembered
def names_in(syntax: Syntax, root: ast.AST) -> set[str]:
    """Every name that is bound or used anywhere under `root`."""
    return set(filter(None, map(identifier, syntax.within(root))))


def fresh_name(taken: set[str], *preferred: str) -> str:
    numbered = (f"{preferred[0]}_{number}" for number in count(2))
    return next(name for name in chain(preferred, numbered) if name not in taken)


@remembered
def _claimed(syntax: Syntax, root: ast.AST) -> set[str]:
    return set(names_in(syntax, root))


def claim_name(syntax: Syntax, root: ast.AST, *preferred: str) -> str:
    """A name that nothing under `root` has, and that no other fix of this round will be given."""
    taken = _claimed(syntax, root)
    taken.add(name := fresh_name(taken, *preferred))
    return name


def is_private(name: str) -> bool:
    """Whether Python mangles it inside a class."""
    return name.startswith("__") and not name.endswith("__")
