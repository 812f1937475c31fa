"""The semantic model: a file's syntax, and what each of its names refers to."""

from __future__ import annotations

import ast
import builtins

from placefix.semantic.caching import inferred, per_tree
from placefix.semantic.flow import assigned_value
from placefix.semantic.imports import ImportedName, bindings_of
from placefix.semantic.scopes import bindings, variable_of
from placefix.semantic.syntax import Syntax

_BUILTINS = frozenset(dir(builtins))


class SemanticModel(Syntax):
    """`SemanticModel(tree)`. The functions of `scopes`, `flow` and `conditions` all take one."""

    def resolve_qualified_name(self, node: ast.AST) -> str:
        """`torch.nn.functional.relu` for `F.relu`, `builtins.len` for `len`; empty if unknown.

        It follows imports and aliases (`F = torch.nn.functional`), provided that all the bindings
        of the variable agree.
        """
        if isinstance(node, ast.Attribute):
            return (base := self.resolve_qualified_name(node.value)) and f"{base}.{node.attr}"
        if not isinstance(node, ast.Name):
            return ""
        bound = bindings(self, variable_of(self, node))
        if not bound:
            return f"builtins.{node.id}" if node.id in _BUILTINS else ""
        names = {_bound_name(self, one) for one in bound if not self._is_fallback(one)}
        return names.pop() if len(names) == 1 else ""

    def resolve_import(self, alias: ast.alias) -> str:
        return self.imported_by(alias).qualified_name

    def imported_by(self, alias: ast.alias) -> ImportedName:
        return _imports(self, self.tree_of(alias))[alias]

    def _is_fallback(self, binding: ast.AST) -> bool:
        """Whether it is the `wandb = None` that stands in for a failed import."""
        match isinstance(binding, ast.Name) and assigned_value(self, binding):
            case ast.Constant(None):
                return any(isinstance(n, ast.ExceptHandler) for n in self.enclosing(binding))
        return False


@per_tree
def _imports(syntax: Syntax, tree: ast.Module) -> dict[ast.alias, ImportedName]:
    statements: list[ast.Import | ast.ImportFrom] = [
        *syntax.every(ast.Import, tree),
        *syntax.every(ast.ImportFrom, tree),
    ]
    return {
        alias: imported
        for statement in statements
        for alias, (_, imported) in zip(statement.names, bindings_of(statement), strict=True)
    }


@inferred("")
def _bound_name(model: SemanticModel, binding: ast.AST) -> str:
    if isinstance(binding, ast.alias):
        return model.resolve_import(binding)
    value = assigned_value(model, binding) if isinstance(binding, ast.Name) else None
    return model.resolve_qualified_name(value) if value else ""
