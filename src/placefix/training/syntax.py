"""The syntax of some files, searchable in both directions."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

from placefix.source.file import Located, SourceFile

Node = TypeVar("Node", bound=ast.AST)

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Module)
_MARKS = (ast.expr_context, ast.operator, ast.boolop, ast.unaryop, ast.cmpop)  # shared nodes


class Index:
    """The syntax of one file. It lives on the tree, since most rounds leave most files alone."""

    def __init__(self, tree: ast.Module) -> None:
        self.children: dict[ast.AST, list[ast.AST]] = {}
        self.parent: dict[ast.AST, ast.AST] = {}
        self.scopes: dict[ast.AST, ast.AST] = {}
        self.by_type: dict[type, list[Any]] = defaultdict(list)
        self.names: dict[str, list[ast.Name]] = defaultdict(list)
        self.bindings: dict[str, list[ast.AST]] = defaultdict(list)  # what binds each name
        stack: list[ast.AST] = [tree]
        while stack:
            node = stack.pop()
            children = [c for c in ast.iter_child_nodes(node) if not isinstance(c, _MARKS)]
            self.children[node] = children
            self.by_type[type(node)].append(node)
            scope = node if isinstance(node, SCOPES) else self.scopes[node]
            for child in children:
                self.parent[child], self.scopes[child] = node, scope
            if isinstance(node, ast.arg):
                self.bindings[node.arg].append(node)
            elif isinstance(node, ast.Name):
                self.names[node.id].append(node)
                if isinstance(node.ctx, ast.Store):
                    self.bindings[node.id].append(self.parent[node])
            stack += reversed(children)


def index_of(tree: ast.Module) -> Index:
    index: Index = vars(tree).get("index") or vars(tree).setdefault("index", Index(tree))
    return index


class Syntax:
    def __init__(self, trees: dict[SourceFile, ast.Module]) -> None:
        self.trees = trees
        self.parent: dict[ast.AST, ast.AST] = {}
        self.children: dict[ast.AST, list[ast.AST]] = {}
        self._scopes: dict[ast.AST, ast.AST] = {}
        self._files: dict[ast.AST, SourceFile] = {}
        self._by_type: dict[type, list[Any]] = defaultdict(list)
        for file, tree in trees.items():
            index = index_of(tree)
            self.parent |= index.parent
            self.children |= index.children
            self._scopes |= index.scopes
            self._files |= dict.fromkeys(index.children, file)
            for kind, nodes in index.by_type.items():
                self._by_type[kind] += nodes
        self._attributes: dict[str, list[ast.Attribute]] = defaultdict(list)
        for attribute in self.every(ast.Attribute):
            self._attributes[attribute.attr].append(attribute)

    def __contains__(self, node: ast.AST) -> bool:
        return node in self._files

    def every(self, kind: type[Node]) -> list[Node]:
        return self._by_type[kind]

    def attributes(self, *names: str) -> list[ast.Attribute]:
        return [node for name in names for node in self._attributes.get(name, ())]

    def file_of(self, node: ast.AST) -> SourceFile:
        return self._files[node]

    def tree_of(self, node: ast.AST) -> ast.Module:
        return self.trees[self._files[node]]

    def code(self, node: Located) -> str:
        return self._files[node].code(node)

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
