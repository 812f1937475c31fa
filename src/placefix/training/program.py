"""The semantic model of several files, with the values that were traced and the call graph."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from placefix.interpreter.clues import ProjectClues
from placefix.interpreter.definitions import Class, Function
from placefix.interpreter.objects import Instance
from placefix.interpreter.results import Interpretation
from placefix.interpreter.values import Choice, External, Value
from placefix.model.changes import FunctionNode
from placefix.placement.facts import PlacementFacts
from placefix.semantic.graph import Group, ImportGraph
from placefix.semantic.model import SemanticModel
from placefix.semantic.modules import SourceModule
from placefix.semantic.nodes import method_of, root_of
from placefix.semantic.project import LibraryName
from placefix.semantic.scopes import bindings, identifier, variable_of
from placefix.source.file import Located, SourceFile


class Program(SemanticModel):
    """Its `trees` are the traced files of a `group` that imports link."""

    def __init__(
        self,
        graph: ImportGraph,
        group: Group,
        traced: Interpretation,
        untraced: Iterable[SourceModule] = (),
    ) -> None:
        self.graph, self.group = graph, group
        sources = (*(module.source for module in traced.wanted), *untraced)
        self.trees = {source.file: source.tree for source in sources}
        super().__init__(*self.trees.values())
        self.trace = traced.trace
        self.late_moves = [late for late in traced.late_moves if late.call in self]
        self.placement = PlacementFacts(traced, graph.project, ProjectClues())
        self._files = {tree: file for file, tree in self.trees.items()}
        self._names: dict[ast.AST, str] = {}

    def syntax_of(self, source: SourceModule) -> Program:
        """A program with one file of the group, which may be one that was not traced."""
        alone = Program(self.graph, self.group, Interpretation({}, {}, set()), [source])
        return self if source.file in self.trees else alone

    def file_of(self, node: ast.AST) -> SourceFile:
        return self._files[self.tree_of(node)]

    def code(self, node: Located) -> str:
        return self.file_of(node).code(node)

    def values(self, node: ast.AST) -> list[Value]:
        found = self.trace.values.get(node, ())
        return [v for value in found for v in (value.options if type(value) is Choice else [value])]

    def kinds(self, node: ast.AST) -> set[str]:
        """The library classes that the expression is an instance of."""
        return {value.kind for value in self.values(node) if isinstance(value, Instance)} - {""}

    def name_of(self, node: ast.AST) -> str:
        """The full library name of an expression, however it was imported; empty if it has none."""
        if (name := self._names.get(node)) is None:
            name = self._names[node] = self._resolve(node)
        return name

    def likely_name(self, node: ast.AST) -> str:
        """The only name that `name_of` can give. Making sure is slow, and few names matter."""
        if values := self.trace.values.get(node):
            if type(first := values[0]) is External:
                return first.name
            return self.name_of(node) if type(first) is Choice else ""
        if isinstance(node, ast.Attribute):
            return (base := self.likely_name(node.value)) and f"{base}.{node.attr}"
        return self.name_of(node)

    def _resolve(self, node: ast.AST) -> str:
        if values := self.values(node):
            names = {value.name if type(value) is External else "" for value in values}
            is_sure = len(names) == 1 and ("" in names or not self._is_variable(node))
            return names.pop() if is_sure else ""
        # Annotations and assignment targets are never evaluated.
        if isinstance(node, ast.Attribute) and (base := self.name_of(node.value)):
            return f"{base}.{node.attr}"
        return self.resolve_qualified_name(node) if isinstance(node, ast.Name) else ""

    def resolve_import(self, alias: ast.alias) -> str:
        """Follow re-exports to the library; what the project itself defines has no such name."""
        target = self.graph.project.resolve(self.file_of(alias).path, self.imported_by(alias))
        return target.qualified_name if isinstance(target, LibraryName) else ""

    def _is_variable(self, node: ast.AST) -> bool:
        """Whether it might be something else in a run that the analysis did not follow."""
        root = root_of(node) if isinstance(node, ast.expr) else node
        if not isinstance(root, ast.Name):
            return True
        bound = bindings(self, variable_of(self, root))
        return not (all(type(b) is ast.alias for b in bound) or self.resolve_qualified_name(root))

    def called(self, node: ast.AST) -> str:
        """The library name of what `node` calls, if it is such a call."""
        return self.name_of(node.func) if isinstance(node, ast.Call) else ""

    def called_name(self, node: ast.AST) -> str:
        """`"cat"`, for `x.cat()` and for `torch.cat()` under any alias."""
        return self.called(node).rpartition(".")[2] or method_of(node)

    def calls(self, *names: str) -> list[ast.Call]:
        likely = (call for name in names for call in self._calls_by_name.get(name, ()))
        return [call for call in likely if self.called(call)]

    def calls_where(self, is_wanted: Callable[[str], bool]) -> list[ast.Call]:
        """The calls of a library whose names pass a test, in the order of the source."""
        names = set(filter(is_wanted, self._calls_by_name))
        likely = self._likely_names.items() if names else ()
        return [call for call, name in likely if name in names and self.called(call)]

    def uncalled(self, *names: str) -> Iterator[ast.expr]:
        """Where one of these is written out but not called: an alias, say, or an annotation."""
        last_parts = {name.rpartition(".")[2] for name in names}
        nodes: list[ast.expr] = [*self.attributes(*sorted(last_parts))]
        for file, tree in self.trees.items():
            aliases = (alias for alias, full in self.imports[file].items() if full in names)
            nodes += (node for alias in aliases for node in self.names(tree, alias))
        for node in nodes:
            if self.name_of(node) in names and not self.call_of(node):
                yield node

    def method_calls(self, *names: str) -> Iterator[tuple[ast.Call, ast.expr]]:
        """Each call of a method with one of these names, and its receiver."""
        for method in self.attributes(*names):
            if (call := self.call_of(method)) and not self.name_of(method.value):
                yield call, method.value

    def callees(self, node: ast.AST) -> list[FunctionNode | ast.Lambda]:
        return self._callees.get(node, [])

    def callers(self, function: ast.AST) -> list[ast.Call]:
        return self._callers.get(function, [])

    @cached_property
    def imports(self) -> dict[SourceFile, dict[str, str]]:
        """The full name behind each imported name of each file."""
        found: dict[SourceFile, dict[str, str]] = defaultdict(dict)
        for alias in self.every(ast.alias):
            name = identifier(alias) or alias.name
            found[self.file_of(alias)][name] = self.imported_by(alias).qualified_name
        return found

    @cached_property
    def imported_paths(self) -> set[Path]:
        """The files that another file of the group imports, with the packages above them."""
        return {path for importer in self.group for path in self.graph[importer].loaded}

    @cached_property
    def _calls_by_name(self) -> dict[str, list[ast.Call]]:
        found = defaultdict(list)
        for call, name in self._likely_names.items():
            found[name].append(call)
        return found

    @cached_property
    def _likely_names(self) -> dict[ast.Call, str]:
        names = ((call, self.likely_name(call.func)) for call in self.every(ast.Call))
        return {call: name for call, name in names if name}

    @cached_property
    def _callees(self) -> dict[ast.AST, list[FunctionNode | ast.Lambda]]:
        found: dict[ast.AST, list[FunctionNode | ast.Lambda]] = {}
        for call in self.every(ast.Call):
            functions = [*self.trace.callees.get(call, ())]
            for cls in (value for value in self.values(call.func) if type(value) is Class):
                inits = (c.members.get("__init__") for c in cls.lineage)
                functions += [init for init in inits if type(init) is Function][:1]
            if functions:
                found[call] = [f for f in dict.fromkeys(f.node for f in functions) if f in self]
        return found

    @cached_property
    def _callers(self) -> dict[ast.AST, list[ast.Call]]:
        found: dict[ast.AST, list[ast.Call]] = defaultdict(list)
        for call in self.every(ast.Call):
            for function in self.callees(call):
                found[function].append(call)
        return found
