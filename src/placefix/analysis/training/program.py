"""The traced files as one searchable program: syntax in both directions, values and calls."""

from __future__ import annotations

import ast
import builtins
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from placefix.analysis.values import Choice, Class, External, Function, Instance, Value
from placefix.model.changes import FunctionNode
from placefix.source.file import Located, SourceFile

if TYPE_CHECKING:
    from placefix.analysis.facts import Facts

Node = TypeVar("Node", bound=ast.AST)
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Module)
_DEEPEST = 40  # definitions that are followed in a row
_MARKS = (ast.expr_context, ast.operator, ast.boolop, ast.unaryop, ast.cmpop)  # shared nodes


class _Index:
    """The syntax of one file. It outlives a program, since most rounds leave most files alone."""

    def __init__(self, tree: ast.Module) -> None:
        self.children: dict[ast.AST, list[ast.AST]] = {}
        self.parent: dict[ast.AST, ast.AST] = {}
        self.by_type: dict[type, list[ast.AST]] = defaultdict(list)
        self.bindings: dict[str, list[ast.AST]] = defaultdict(list)  # what binds each name
        stack: list[ast.AST] = [tree]
        while stack:
            node = stack.pop()
            children = [c for c in ast.iter_child_nodes(node) if not isinstance(c, _MARKS)]
            self.children[node] = children
            self.by_type[type(node)].append(node)
            self.parent.update(dict.fromkeys(children, node))
            if isinstance(node, ast.arg):
                self.bindings[node.arg].append(node)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self.bindings[node.id].append(self.parent[node])
            stack += reversed(children)


def _index_of(tree: ast.Module) -> _Index:
    index: _Index = vars(tree).get("index") or vars(tree).setdefault("index", _Index(tree))
    return index


class Program:
    def __init__(self, facts: Facts) -> None:
        self.facts, self.trace = facts, facts.trace
        self.parent: dict[ast.AST, ast.AST] = {}
        self.children: dict[ast.AST, list[ast.AST]] = {}
        self.memo: dict[Hashable, Any] = {}
        self.depth = 0  # of inferences under way
        self._files: dict[ast.AST, SourceFile] = {}
        self._by_type: dict[type, list[Any]] = defaultdict(list)
        self._names: dict[ast.AST, str] = {}
        for file, tree in self.trace.trees.items():
            index = _index_of(tree)
            self.parent |= index.parent
            self.children |= index.children
            self._files |= dict.fromkeys(index.children, file)
            for kind, nodes in index.by_type.items():
                self._by_type[kind] += nodes

    def __contains__(self, node: ast.AST) -> bool:
        return node in self._files

    def every(self, kind: type[Node]) -> list[Node]:
        return self._by_type[kind]

    def file_of(self, node: ast.AST) -> SourceFile:
        return self._files[node]

    def tree_of(self, node: ast.AST) -> ast.Module:
        return self.trace.trees[self._files[node]]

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
        return next(outer for outer in self.ancestors(node) if isinstance(outer, SCOPES))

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
        match _index_of(self.trace.trees[file]).bindings.get(node.id, []):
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
        nodes: list[ast.expr] = [n for n in self.every(ast.Attribute) if n.attr in last_parts]
        nodes += (
            n for n in self.every(ast.Name) if self.imports[self.file_of(n)].get(n.id) in names
        )
        for node in nodes:
            if self.name_of(node) in names and getattr(self.parent[node], "func", None) is not node:
                yield node

    def method_calls(self, *names: str) -> Iterator[tuple[ast.Call, ast.expr]]:
        """Each call of a method with one of these names, and its receiver."""
        for call in self.every(ast.Call):
            if (receiver := receiver_of(call, *names)) and not self.name_of(receiver):
                yield call, receiver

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
