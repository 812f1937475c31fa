"""The checks for a GPU that must give the same answer, because one prepares what another uses."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from placefix.semantic.caching import remembered
from placefix.semantic.conditions import runs_only_if, user_of
from placefix.semantic.flow import assigned_value, reaching
from placefix.semantic.nodes import is_store
from placefix.semantic.scopes import DottedPath, path_of
from placefix.semantic.search import reachable
from placefix.torchapi.checks import Check
from placefix.training.backends import carriers, cuda_checks
from placefix.training.cuda_code import has_portable_work
from placefix.training.program import Program

_MUTATORS = ("add", "append", "extend", "insert", "setdefault", "update")


def linked_checks(program: Program, check: Check) -> list[Check]:
    """The check itself, and those that are tied to it by variables which their branches set."""
    return list(reachable([check], _links(program).__getitem__))


@remembered
def _links(program: Program) -> dict[Check, list[Check]]:
    writers, links = defaultdict(list), defaultdict(list)
    for check in cuda_checks(program):
        for path in _written(program, check):
            writers[path].append(check)
    for check in cuda_checks(program) if writers else ():
        for writer in (one for path in _read(program, check) for one in writers.get(path, ())):
            links[check].append(writer)
            links[writer].append(check)
    return links


def _branches(program: Program, check: Check) -> Iterator[ast.AST]:
    for condition in carriers(program, check.node):
        if isinstance(user_of(program, condition), ast.IfExp):
            yield program.statement_of(condition)
        for answer in (True, False):
            yield from runs_only_if(program, condition, answer)


def _written(program: Program, check: Check) -> set[DottedPath]:
    """Devices and what is moved to them do not count: any branch can use those."""
    targets: list[ast.AST] = []
    for node in (node for part in _branches(program, check) for node in program.within(part)):
        match node:
            case ast.Call(ast.Attribute(target, method)) if method in _MUTATORS:
                pass
            case ast.Subscript(target, _, ast.Store()):
                pass
            case ast.Name() | ast.Attribute() as target if is_store(node):
                pass
            case _:
                continue
        targets += [] if has_portable_work(program, [program.statement_of(node)]) else [target]
    return set(filter(None, (path_of(program, target) for target in targets)))


def _read(program: Program, check: Check) -> set[DottedPath]:
    """What the branches use, and what those variables were made from."""
    used = [node for part in _branches(program, check) for node in program.within(part)]
    stores = (store for n in used if isinstance(n, ast.Name) for store in reaching(program, n))
    values = filter(None, [assigned_value(program, store) for store in stores])
    used += [node for value in values for node in program.within(value)]
    return set(filter(None, (path_of(program, node) for node in used if not is_store(node))))
