"""Traced files as one searchable program: syntax, values, library names and calls."""

from __future__ import annotations

import ast
import builtins
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from placefix.interpreter.values import Choice, Class, External, Function, Instance, Value
from placefix.model.changes import FunctionNode
from placefix.source.file import Located, SourceFile
from placefix.training.syntax import Syntax, index_of

if TYPE_CHECKING:
    from placefix.interpreter.facts import Facts

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_DEEPEST = 40  # definitions that are followed in a row


class Program(Syntax):
    def __init__(self, facts: Facts, files: Iterable[SourceFile] | None = None) -> None:
        trees = {file: facts.trace.trees[file] for file in files or facts.trace.trees}
        super().__init__(trees)
        self.trace = replace(facts.trace, trees=trees)
        self.late_moves = [late for late in facts.late_moves if late.call in self]
        self.memo: dict[Hashable, Any] = {}
        self.depth = 0  # of inferences under way
        self._names: dict[ast.AST, str] = {}

    def values(self, node: ast.AST) -> list[Value]:
        found = self.trace.values.get(node, ())
        return [v for value in found for v in (value.options if type(value) is Choice else [value])]

    def kinds(self, node: ast.AST) -> set[str]:
        """The library classes that the expression is an instance of."""
        return {value.kind for value in self.values(node) if type(value) is Instance} - {""}

    def name_of(self, node: ast.AST) -> str:
        """The full library name of an expression, however it was imported; empty if it has none."""
        if (name := self._names.get(node)) is None:
            name = self._names[node] = self._resolve(node)
        return name

    def _resolve(self, node: ast.AST) -> str:
        if values := self.values(node):
            names = {value.name if type(value) is External else "" for value in values}
            is_sure = len(names) == 1 and ("" in names or not self._is_variable(node))
            return names.pop() if is_sure else ""
        # Annotations and assignment targets are never evaluated.
        if isinstance(node, ast.Attribute) and (base := self.name_of(node.value)):
            return f"{base}.{node.attr}"
        if isinstance(node, ast.Name):
            return self.imports[self.file_of(node)].get(node.id, "")
        return ""

    def _is_variable(self, node: ast.AST) -> bool:
        """Whether it might be something else in a run that the analysis did not follow."""
        while isinstance(node, ast.Attribute):
            node = node.value
        if not isinstance(node, ast.Name):
            return True
        file = self.file_of(node)
        if node.id in self.imports[file] or hasattr(builtins, node.id):
            return False
        match index_of(self.trees[file]).bindings.get(node.id, []):
            case [] | [ast.Assign(value=ast.Attribute())]:
                return False
        return True

    def called(self, node: ast.AST) -> str:
        """The library name of what `node` calls, if it is such a call."""
        return self.name_of(node.func) if isinstance(node, ast.Call) else ""

    def calls(self, *names: str) -> list[ast.Call]:
        return [call for name in names for call in self._calls_by_name.get(name, ())]

    def uncalled(self, *names: str) -> Iterator[ast.expr]:
        """Where one of these is written out but not called: an alias, say, or an annotation."""
        last_parts = {name.rpartition(".")[2] for name in names}
        nodes: list[ast.expr] = [*self.attributes(*sorted(last_parts))]
        for file, tree in self.trees.items():
            aliases = (alias for alias, full in self.imports[file].items() if full in names)
            nodes += (node for alias in aliases for node in index_of(tree).names.get(alias, ()))
        for node in nodes:
            if self.name_of(node) in names and getattr(self.parent[node], "func", None) is not node:
                yield node

    def method_calls(self, *names: str) -> Iterator[tuple[ast.Call, ast.expr]]:
        """Each call of a method with one of these names, and its receiver."""
        for method in self.attributes(*names):
            call = self.parent[method]
            if (
                isinstance(call, ast.Call)
                and call.func is method
                and not self.name_of(method.value)
            ):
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
            statement, names = self.parent[alias], found[self.file_of(alias)]
            if isinstance(statement, ast.ImportFrom):
                names[alias.asname or alias.name] = f"{statement.module}.{alias.name}"
            else:
                package = alias.name.partition(".")[0]
                names[alias.asname or package] = alias.name if alias.asname else package
        return found

    @cached_property
    def _calls_by_name(self) -> dict[str, list[ast.Call]]:
        found = defaultdict(list)
        for call in self.every(ast.Call):
            found[self.called(call)].append(call)
        return found

    @cached_property
    def _callees(self) -> dict[ast.AST, list[FunctionNode | ast.Lambda]]:
        found: dict[ast.AST, list[FunctionNode | ast.Lambda]] = {}
        for call in self.every(ast.Call):
            functions = [*self.trace.callees.get(call, ())]
            for cls in (value for value in self.values(call.func) if type(value) is Class):
                inits = (c.members.get("__init__") for c in classes_of(cls))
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


def remembered(
    compute: Callable[Concatenate[Program, Arguments], Result],
) -> Callable[Concatenate[Program, Arguments], Result]:
    """Compute a fact once for each program."""

    @wraps(compute)
    def recall(program: Program, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        key = (compute, args)
        if key not in program.memo:
            program.memo[key] = compute(program, *args, **kwargs)
        result: Result = program.memo[key]
        return result

    return recall


def inferred(
    unknown: Any,
) -> Callable[[Callable[[Program, ast.expr], Result]], Callable[[Program, ast.expr], Result]]:
    """Like `remembered`, for a fact that follows definitions: in a cycle, it is `unknown`."""

    def decorate(
        infer: Callable[[Program, ast.expr], Result],
    ) -> Callable[[Program, ast.expr], Result]:
        @wraps(infer)
        def recall(program: Program, node: ast.expr) -> Result:
            if (infer, node) not in program.memo and program.depth < _DEEPEST:
                program.memo[infer, node] = unknown
                program.depth += 1
                program.memo[infer, node] = infer(program, node)
                program.depth -= 1
            result: Result = program.memo.get((infer, node), unknown)
            return result

        return recall

    return decorate


def in_order(root: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but in the order of the source."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(list(ast.iter_child_nodes(node)))


def receiver_of(node: ast.AST, *methods: str) -> ast.expr | None:
    """`x`, if the node is `x.method(...)` for one of these methods."""
    match node:
        case ast.Call(ast.Attribute(receiver, method)) if method in methods:
            return receiver
    return None


def method_of(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Attribute(_, method)):
            return method
    return ""


def keyword(call: ast.Call, name: str) -> ast.keyword | None:
    return next((found for found in call.keywords if found.arg == name), None)


def argument(call: ast.Call, position: int | None, name: str) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    return found.value if (found := keyword(call, name)) else None


def constant(node: ast.AST | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def start(node: Located) -> tuple[int, int]:
    return node.lineno, node.col_offset


def same_code(first: ast.AST, second: ast.AST) -> bool:
    return ast.unparse(first) == ast.unparse(second)


def classes_of(cls: Class | None) -> list[Class]:
    """A class of the project's and those of its bases that are the project's too."""
    return [base for base in (cls.ancestry or [cls]) if type(base) is Class] if cls else []
