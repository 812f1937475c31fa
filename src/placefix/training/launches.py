"""What runs before a script's replicas have started, when nothing may use XLA's runtime."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from placefix.model.changes import FunctionNode
from placefix.semantic.caching import remembered
from placefix.semantic.conditions import runs_only_as_main
from placefix.semantic.search import reachable
from placefix.training.devices import moved_to
from placefix.training.program import Program
from placefix.training.scripts import LAUNCHERS, scripts_with, worker_of
from placefix.training.work import Work, reach, work_at

START = "torch.distributed.init_process_group"
_SETTINGS = ("torch_xla.backends.", "torch_xla.runtime.initialize_cache", "torch_xla.runtime.set_")


def workers(program: Program) -> list[FunctionNode]:
    return list(filter(None, (worker_of(program, call) for call in program.calls(*LAUNCHERS))))


@remembered
def starts(program: Program) -> list[ast.Call]:
    """The launches, and the process groups that join processes which `torchrun` has started."""
    groups = (call for call in program.calls(START) if call not in _in_workers(program))
    return [*program.calls(*LAUNCHERS), *groups]


def runs_before_launch(program: Program, node: ast.AST) -> bool:
    """Whether the code may run before one of the `starts`."""
    return any(node in _before(program, start) for start in starts(program))


def runs_only_in_the_parent(program: Program, node: ast.AST) -> bool:
    """Whether it runs before a launch, and no replica runs it, not even by importing its file."""
    return (
        any(node in _before(program, launch) for launch in program.calls(*LAUNCHERS))
        and node not in _in_workers(program)
        and node not in _on_import(program)
    )


def uses_the_runtime(program: Program, call: ast.Call) -> bool:
    name = program.called(call)
    if name.startswith("torch_xla."):
        return name not in LAUNCHERS and not name.startswith(_SETTINGS)
    return bool(moved_to(call)) and Work.COMPUTE in work_at(program, call)


def _calls_leading_to(program: Program, call: ast.Call) -> Iterator[ast.Call]:
    """The call, those of the function that holds it, and so on."""
    return reachable([call], lambda inner: program.callers(program.scope_of(inner)))


@remembered
def _before(program: Program, start: ast.Call) -> set[ast.AST]:
    roots: list[ast.AST] = []
    for call in _calls_leading_to(program, start):
        roots += (*call.args, *call.keywords)
        for outer in program.enclosing(call):
            roots += program.before(outer) if isinstance(outer, ast.stmt) else ()
            roots += [outer.test] if isinstance(outer, ast.If) else ()
    own = {program.tree_of(call) for call in _calls_leading_to(program, start)}
    used = scripts_with(program, [start])
    for file, tree in program.trees.items():
        is_imported = file.path in program.imported_paths
        if is_imported and (file in used or tree not in own):
            roots += _import_statements(program, tree)
    return _run_by(program, roots)


@remembered
def _in_workers(program: Program) -> set[ast.AST]:
    return _run_by(program, (one for worker in workers(program) for one in worker.body))


@remembered
def _on_import(program: Program) -> set[ast.AST]:
    trees = program.trees.values()
    return _run_by(program, (one for tree in trees for one in _import_statements(program, tree)))


def _import_statements(program: Program, tree: ast.Module) -> Iterator[ast.stmt]:
    for statement in tree.body:
        if not (isinstance(statement, ast.If) and runs_only_as_main(program, statement.body[0])):
            yield statement


def _run_by(program: Program, roots: Iterable[ast.AST]) -> set[ast.AST]:
    """With what defining a class or a function runs: its body, or its defaults."""
    parts: list[ast.AST] = []
    for root in roots:
        if isinstance(root, ast.ClassDef):
            parts += root.body
        parts.append(root.args if isinstance(root, FunctionNode) else root)
    return set(reach(program, parts))
