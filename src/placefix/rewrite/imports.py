"""Finds the place of a new import or definition, and edits the names of an import."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import takewhile

import libcst as cst

from placefix.model.changes import AddDefinition, AddImport, FunctionNode, InsertStatement
from placefix.rewrite import fragment
from placefix.rewrite.code import is_definition, parse_statements
from placefix.rewrite.commas import CommaList
from placefix.rewrite.document import Definition, Document
from placefix.rewrite.piece import Piece, Refusal
from placefix.rewrite.statements import has_docstring
from placefix.semantic.imports import bindings_of
from placefix.source.file import Located, Span

Import = ast.Import | ast.ImportFrom


class EditNames(cst.CSTTransformer):
    """Edits the names of an import, which are laid out like the arguments of a call."""

    def __init__(self, names: Sequence[str], removed: Sequence[int], added: Sequence[str]) -> None:
        super().__init__()
        self.names, self.removed, self.added = list(names), removed, added

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        entries = CommaList.of(updated_node.whitespace_before_args, list(updated_node.args))
        for index in sorted(self.removed, reverse=True):
            entries.remove(index)
            del self.names[index]
        for name in self.added:
            index = sum(1 for _ in takewhile(name.__gt__, self.names))
            entries.insert(index, cst.Arg(cst.Name(name)))
            self.names.insert(index, name)
        opening, items = entries.build()
        return updated_node.with_changes(whitespace_before_args=opening, args=items)


def edit_names(
    document: Document, statement: Import, removed: Sequence[int], added: Sequence[str]
) -> list[Piece]:
    file, whole = document.file, document.file.span(statement)
    holes = [file.span(alias) for alias in statement.names]
    transformer = EditNames([alias.name for alias in statement.names], removed, added)
    if whole.text.endswith(")"):
        names = Span(file, whole.start + whole.text.index("("), whole.end)
        return fragment.transform(names, holes, transformer, ("f", ""))
    names = Span(file, holes[0].start, whole.end)
    return fragment.transform(names, holes, transformer, ("f(", ")"))


def is_imported(
    document: Document, change: AddImport, first_use: int, deleted: Container[int]
) -> bool:
    """Whether the import is there in time for the top-level statement with index `first_use`.

    Refuses if its name means something else, other than in a statement on a `deleted` line.
    """
    name, meaning = _binding(change)
    body = document.tree.body
    deferred = first_use >= len(body) or isinstance(body[first_use], Definition)
    found = False
    for index, top in enumerate(body):
        for bound, origin, module in _bindings(top) if top.lineno not in deleted else ():
            if bound == name and origin != meaning:
                raise Refusal(f"it needs `{name}` for `{meaning}`, but that name is taken")
            covers = change.name or change.alias or f"{module}.".startswith(f"{change.module}.")
            found |= bool(bound == name and covers and (index <= first_use or deferred))
    return found


def check_not_hidden(
    document: Document, changes: Sequence[AddImport], uses: Iterable[Located]
) -> None:
    """Refuse if a function that is edited has a local of the same name as a new import."""
    names = {_binding(change)[0] for change in changes}
    ancestors = (node for use in uses for node in document.path(use))
    for function in dict.fromkeys(node for node in ancestors if isinstance(node, FunctionNode)):
        for node in ast.walk(function):
            match node:
                case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()) if name in names:
                    raise Refusal(f"it imports `{name}`, which is a local of `{function.name}`")


def statement_to_extend(
    document: Document, change: AddImport, first_use: int
) -> ast.ImportFrom | None:
    """The `from module import ...` that a plain new name can join."""
    if change.name and not change.alias:
        for statement in document.tree.body[:first_use]:
            if isinstance(statement, ast.ImportFrom) and _module(statement) == change.module:
                return statement if statement.names[0].name != "*" else None
    return None


def place_imports(
    document: Document, changes: Sequence[AddImport], first_use: int
) -> Iterator[InsertStatement]:
    """Insert each new import, in sorted order, among the imports of the same package."""
    file, body = document.file, document.tree.body
    imports = [node for node in body[:first_use] if isinstance(node, Import)]
    ordinary = [node for node in imports if _module(node) != "__future__"]
    changes = sorted(changes, key=lambda new: (bool(new.name), new.module, new.name or ""))
    guard = next(filter(_guards_torch, body[:first_use]), None)
    if guard and not _relatives(body, ordinary, "torch"):
        for change in (change for change in changes if _family(change.module) == "torch"):
            yield InsertStatement(file, guard, "after", _code(change))
        changes = [change for change in changes if _family(change.module) != "torch"]
    if changes and not ordinary:
        yield from _first_imports(document, list(map(_code, changes)), imports, first_use)
        return
    for change in changes:
        key = bool(change.name), change.module
        run = _relatives(body, ordinary, change.module)
        earlier = [node for node in run if (isinstance(node, ast.ImportFrom), _module(node)) <= key]
        if earlier:
            yield InsertStatement(file, earlier[-1], "after", _code(change))
        elif run:
            yield InsertStatement(file, run[0], "before", _code(change))
        elif _is_standard(change.module):
            yield InsertStatement(file, ordinary[0], "before", _code(change))
        else:
            yield InsertStatement(file, _run(body, ordinary[0])[-1], "after", _code(change))


def place_definition(
    document: Document, change: AddDefinition, use: int, others: Iterable[str]
) -> Iterator[InsertStatement]:
    """Put a definition after the imports that precede the top-level statement with index `use`.

    An assignment also follows the functions that it calls, which may be among the `others` added.
    """
    file, body = document.file, document.tree.body
    if _is_defined(body, change.code, use):
        return
    imports = (n for n, s in enumerate(body[:use]) if isinstance(s, Import) or _guards_torch(s))
    first = max(imports, default=-1) + 1
    definitions = [node for node in body[first : use + 1] if isinstance(node, Definition)]
    statements = [code for code in others if not is_definition(code)]
    is_called = any(_calls(code, *parse_statements(change.code) or ()) for code in statements)
    called = [node for node in body[first:] if _calls(change.code, node)]
    if called and not is_definition(change.code):
        yield InsertStatement(file, called[-1], "after", change.code)
    elif is_definition(change.code) and not is_called and (definitions or document.in_cells):
        neighbour = body[use] if document.in_cells else definitions[0]
        yield InsertStatement(file, neighbour, "before", change.code)
    elif first:
        for code in [change.code] if is_definition(change.code) else ["", change.code]:
            yield InsertStatement(file, body[first - 1], "after", code)
    else:
        yield InsertStatement(file, body[use if document.in_cells else 0], "before", change.code)


def _guards_torch(statement: ast.stmt) -> bool:
    """Whether it is a `try` around an import of PyTorch."""
    inner = statement.body if isinstance(statement, ast.Try) else []
    return any(isinstance(one, Import) and _family(_module(one)) == "torch" for one in inner)


def _calls(code: str, *nodes: ast.stmt) -> bool:
    functions = (node for node in nodes if isinstance(node, Definition))
    return any(re.search(rf"(?<![\w.]){node.name}\(", code) for node in functions)


def _is_defined(body: Sequence[ast.stmt], code: str, use: int) -> bool:
    """Whether the same definition is there in time. Refuses if its name means something else."""
    for new in (parse_statements(code) or [])[-1:]:
        names = {name for name, *_ in _bindings(new)}
        for index, statement in enumerate(body):
            for name in names.intersection(name for name, *_ in _bindings(statement)):
                in_time = index < use or isinstance(body[use], Definition)
                if in_time and _words(statement) == _words(new):
                    return True
                raise Refusal(f"it needs the name `{name}`, which is taken")
    return False


def _first_imports(
    document: Document, codes: list[str], futures: Sequence[Import], first_use: int
) -> Iterator[InsertStatement]:
    body = document.tree.body
    index = body.index(futures[-1]) + 1 if futures else int(has_docstring(document.tree))
    if document.in_cells:
        index = first_use
    if index >= len(body):
        raise Refusal("the file has no code")
    for code in codes if isinstance(body[index], Definition) else [*codes, ""]:
        yield InsertStatement(document.file, body[index], "before", code)


def _relatives(body: Sequence[ast.stmt], imports: Sequence[Import], module: str) -> list[Import]:
    """The imports of the same family (`torch`, `torch_xla`, ...) in the first run that has any."""
    family = _family(module)
    first = next((node for node in imports if _family(_module(node)) == family), None)
    run = _run(body, first) if first else []
    return [node for node in run if node in imports and _family(_module(node)) == family]


def _run(body: Sequence[ast.stmt], first: Import) -> list[Import]:
    following = takewhile(lambda node: isinstance(node, Import), body[body.index(first) :])
    return [node for node in following if isinstance(node, Import)]


def _family(module: str) -> str:
    root = module.partition(".")[0]
    return "standard" if _is_standard(root) else "torch" if root.startswith("torch") else root


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


def _module(statement: Import) -> str:
    if isinstance(statement, ast.Import):
        return statement.names[0].name
    return "." * statement.level + (statement.module or "")


def _code(change: AddImport) -> str:
    code = (
        f"from {change.module} import {change.name}" if change.name else f"import {change.module}"
    )
    return f"{code} as {change.alias}" if change.alias else code


def _binding(change: AddImport) -> tuple[str, str | None]:
    """The name that a new import binds, and the qualified name that it stands for."""
    ((name, meaning, _),) = _bindings(ast.parse(_code(change)).body[0])
    return name, meaning


def _bindings(statement: ast.AST) -> Iterator[tuple[str, str | None, str]]:
    """The global names that a statement binds; for imports, with their meaning and module."""
    match statement:
        case ast.Import() | ast.ImportFrom():
            for alias, (name, imported) in zip(
                statement.names, bindings_of(statement), strict=True
            ):
                module = alias.name if isinstance(statement, ast.Import) else _module(statement)
                yield name, imported.qualified_name, module
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield statement.name, None, ""
        case ast.Name(ctx=ast.Store()):
            yield statement.id, None, ""
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            pass
        case ast.Try(body=body):  # its handlers bind stand-ins such as `xm = None`
            for child in body:
                yield from _bindings(child)
        case ast.stmt() | ast.Tuple() | ast.List() | ast.withitem():
            for node in ast.iter_child_nodes(statement):
                yield from _bindings(node)


def _words(statement: ast.stmt) -> list[str]:
    """The words of a definition, whatever its indentation."""
    return ast.unparse(statement).split()
