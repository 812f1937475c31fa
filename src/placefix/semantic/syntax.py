"""Syntax trees, searchable in both directions. Nothing is indexed until it is asked for."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, TypeVar, overload
from weakref import WeakValueDictionary

from placefix.semantic.nodes import children_of

Node = TypeVar("Node", bound=ast.AST)
Item = TypeVar("Item")

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Module)


class Index:
    """The parents, children and scopes of one tree's nodes."""

    def __init__(self, tree: ast.Module) -> None:
        self.children: dict[ast.AST, list[ast.AST]] = {}
        self.parent: dict[ast.AST, ast.AST] = {}
        self.scopes: dict[ast.AST, ast.AST] = {}
        self.by_type: dict[type, list[Any]] = defaultdict(list)
        self.names: dict[str, list[ast.Name]] = defaultdict(list)
        self.attributes: dict[str, list[ast.Attribute]] = defaultdict(list)
        self._cache: dict[Hashable, Any] = {}  # only for the typed decorators of `caching`
        no_children: list[ast.AST] = []  # one list for all the leaves
        stack: list[ast.AST] = [tree]
        while stack:
            node = stack.pop()
            children = children_of(node)
            self.children[node] = children or no_children
            self.by_type[type(node)].append(node)
            scope = node if type(node) in SCOPES else self.scopes[node]
            for child in children:
                self.parent[child], self.scopes[child] = node, scope
            if type(node) is ast.Name:
                self.names[node.id].append(node)
            elif type(node) is ast.Attribute:
                self.attributes[node.attr].append(node)
            stack += reversed(children)


# Views of the same tree share its index. An index holds its tree, so no id is reused meanwhile.
_indices: WeakValueDictionary[int, Index] = WeakValueDictionary()


def index_of(tree: ast.Module) -> Index:
    return _indices.get(id(tree)) or _indices.setdefault(id(tree), Index(tree))


def _union(tables: list[dict[ast.AST, Item]]) -> dict[ast.AST, Item]:
    if len(tables) == 1:
        return tables[0]
    whole: dict[ast.AST, Item] = {}
    for table in tables:
        whole |= table
    return whole


class Syntax:
    def __init__(self, *trees: ast.Module) -> None:
        self._roots = trees
        self._cache: dict[Hashable, Any] = {}  # only for the typed decorators of `caching`
        self._depth = 0
        self._by_type: dict[type, list[Any]] = {}
        self._attributes: dict[str, list[ast.Attribute]] = {}

    @cached_property
    def _indices(self) -> dict[ast.Module, Index]:
        return {tree: index_of(tree) for tree in self._roots}

    @cached_property
    def parent(self) -> dict[ast.AST, ast.AST]:
        return _union([index.parent for index in self._indices.values()])

    @cached_property
    def children(self) -> dict[ast.AST, list[ast.AST]]:
        return _union([index.children for index in self._indices.values()])

    @cached_property
    def _scopes(self) -> dict[ast.AST, ast.AST]:
        return _union([index.scopes for index in self._indices.values()])

    def __contains__(self, node: ast.AST) -> bool:
        return node in self.children

    def tree_of(self, node: ast.AST) -> ast.Module:
        while not isinstance(node, ast.Module):
            node = self._scopes[node]
        return node

    def every(self, kind: type[Node], tree: ast.Module | None = None) -> list[Node]:
        """The nodes of exactly this class, in all files or in one, in the order of the source."""
        if tree:
            return self._indices[tree].by_type[kind]
        if kind not in self._by_type:
            self._by_type[kind] = [node for root in self._roots for node in self.every(kind, root)]
        return self._by_type[kind]

    def attributes(self, *names: str) -> list[ast.Attribute]:
        for name in (name for name in names if name not in self._attributes):
            each = (index.attributes.get(name, ()) for index in self._indices.values())
            self._attributes[name] = [node for nodes in each for node in nodes]
        return [node for name in names for node in self._attributes[name]]

    def names(self, tree: ast.Module, name: str) -> list[ast.Name]:
        """Where a file has this identifier, whichever variable it means there."""
        return self._indices[tree].names.get(name, [])

    @overload
    def within(self, root: ast.AST) -> Iterator[ast.AST]: ...
    @overload
    def within(self, root: ast.AST, kind: type[Node]) -> Iterator[Node]: ...
    def within(self, root: ast.AST, kind: type[ast.AST] = ast.AST) -> Iterator[ast.AST]:
        """The nodes of a kind under `root`, itself and nested functions included, in order."""
        stack = [root]
        while stack:
            if isinstance(node := stack.pop(), kind):
                yield node
            stack += reversed(self.children[node])

    def own(self, scope: ast.AST, kind: type[Node]) -> Iterator[Node]:
        """The nodes of a kind in a function, class or module, but not in those nested in it."""
        return (n for n in self.within(scope, kind) if self._scopes.get(n) is scope)

    def call_of(self, function: ast.AST) -> ast.Call | None:
        """`f(x)`, given `f`."""
        call = self.parent[function]
        return call if isinstance(call, ast.Call) and call.func is function else None

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parent:
            node = self.parent[node]
            yield node

    def enclosing(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes around `node`, innermost first, within its function."""
        for outer in self.ancestors(node):
            if isinstance(outer, SCOPES):
                return
            yield outer

    def is_in_loop(self, node: ast.AST) -> bool:
        return any(isinstance(one, ast.For | ast.While) for one in self.enclosing(node))

    def is_within(self, node: ast.AST, outer: ast.AST) -> bool:
        return node is outer or outer in self.ancestors(node)

    def scope_of(self, node: ast.AST) -> ast.AST:
        return self._scopes[node]

    def class_of(self, node: ast.AST) -> ast.ClassDef | None:
        return next((n for n in self.ancestors(node) if isinstance(n, ast.ClassDef)), None)

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(n for n in (node, *self.ancestors(node)) if isinstance(n, ast.stmt))

    def as_statement(self, node: ast.expr) -> ast.Expr | None:
        """The statement that consists of just this expression."""
        parent = self.parent[node]
        return parent if isinstance(parent, ast.Expr) else None

    def is_elif(self, statement: ast.stmt) -> bool:
        outer = self.parent[statement]
        return isinstance(outer, ast.If) and outer.col_offset == statement.col_offset

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = (value for _, value in ast.iter_fields(self.parent[statement]))
        return next(value for value in fields if isinstance(value, list) and statement in value)

    def after(self, statement: ast.stmt) -> list[ast.stmt]:
        block = self.block_of(statement)
        return block[block.index(statement) + 1 :]

    def before(self, statement: ast.stmt) -> list[ast.stmt]:
        block = self.block_of(statement)
        return block[: block.index(statement)]

    def rest_of(self, outer: ast.AST, node: ast.AST) -> list[ast.stmt]:
        """The statements that follow `node` up to the end of `outer`."""
        rest: list[ast.stmt] = []
        for inner in (node, *self.enclosing(node)):
            if inner is outer:
                break
            if isinstance(inner, ast.stmt):
                rest += self.after(inner)
        return rest

    def is_conditional(self, node: ast.AST, outer: ast.AST) -> bool:
        """Whether `outer` can run without reaching `node`, early exits aside."""
        for around in self.enclosing(node):
            if around is outer:
                break
            match around:
                case ast.If(test) | ast.IfExp(test) | ast.BoolOp(_, [test, *_]) if node is not test:
                    return True
                case ast.ExceptHandler() | ast.match_case():
                    return True
            node = around
        return False
