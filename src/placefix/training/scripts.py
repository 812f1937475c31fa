"""Which files run which, and so which of them make up each script."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable

from placefix.interpreter.definitions import Function
from placefix.model.changes import FunctionNode
from placefix.semantic.caching import remembered
from placefix.semantic.nodes import argument
from placefix.semantic.search import reachable
from placefix.source.file import SourceFile
from placefix.training.program import Program

LAUNCHERS = (
    "torch_xla.launch",
    "torch_xla.distributed.xla_multiprocessing.spawn",
    "torch.multiprocessing.spawn",
)
Links = dict[SourceFile, set[SourceFile]]


def worker_of(program: Program, launch: ast.Call) -> FunctionNode | None:
    named = argument(launch, 0, "fn")
    found = {v.node for v in program.values(named) if type(v) is Function} if named else set()
    worker = found.pop() if len(found) == 1 else None
    return worker if isinstance(worker, FunctionNode) and worker in program else None


@remembered
def _uses(program: Program) -> Links:
    links: Links = defaultdict(set)
    for call in program.every(ast.Call):
        links[program.file_of(call)].update(map(program.file_of, program.callees(call)))
    for launch in program.calls(*LAUNCHERS):
        if worker := worker_of(program, launch):
            links[program.file_of(launch)].add(program.file_of(worker))
    return links


@remembered
def _users(program: Program) -> Links:
    links: Links = defaultdict(set)
    for user, files in _uses(program).items():
        for file in files:
            links[file].add(user)
    return links


def _reached(roots: Iterable[SourceFile], *graphs: Links) -> set[SourceFile]:
    return set(reachable(roots, lambda file: (new for links in graphs for new in links[file])))


def files_run_by(program: Program, files: Iterable[SourceFile]) -> set[SourceFile]:
    return _reached(files, _uses(program))


def files_linked_to(program: Program, files: Iterable[SourceFile]) -> set[SourceFile]:
    return _reached(files, _uses(program), _users(program))


def scripts_with(program: Program, nodes: Iterable[ast.AST]) -> set[SourceFile]:
    """All the files of the scripts that run any of these nodes."""
    return _scripts_with(program, frozenset(map(program.file_of, nodes)))


@remembered
def _scripts_with(program: Program, files: frozenset[SourceFile]) -> set[SourceFile]:
    return files_run_by(program, _reached(files, _users(program)))


@remembered
def scripts(program: Program) -> Links:
    """Each file that no other calls into, and the files that it runs."""
    runs = {file: files_run_by(program, [file]) for file in program.trees}
    helpers = {used for file, files in runs.items() for used in files if file not in runs[used]}
    return {file: files for file, files in runs.items() if file not in helpers}
