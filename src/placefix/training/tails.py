"""The reads that a step still makes once its model and its optimizer are done."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.flow import reaching
from placefix.training.closures import closures
from placefix.training.copies import HostCopy
from placefix.training.items import source_of_item
from placefix.training.lookups import looked_up
from placefix.training.loops import is_periodic, loops_running, own_work
from placefix.training.program import Program
from placefix.training.reads import reads
from placefix.training.syncs import MODEL_WORK, runs_at_every_step
from placefix.training.tensors import is_on_device, is_small
from placefix.training.work import Work


def tail_copy(program: Program, body: list[ast.stmt]) -> HostCopy | None:
    """One copy to the CPU that can serve several reads, or spare them a graph of their own."""
    best = None
    first_reads: dict[str, ast.Name] = {}
    for name in _variables_read(program, body):
        first_reads.setdefault(name.id, name)
    seeds = list(first_reads.values())
    if not seeds:
        return None
    point = next(s for s in _tail(program, body) if program.is_within(seeds[0], s))
    deferred = (c for loop in loops_running(program, point) for c in closures(program, loop))
    if any(point in closure.statements for closure in deferred):
        return None
    for seed in seeds:
        trial = HostCopy(program, point)
        names = [*(best.variables.values() if best else ()), seed]
        if all(map(trial.copy, names)) and _is_cheap(program, trial):
            best = trial
    if best is None:
        return None
    in_step = [
        read
        for read in best.reads
        if program.is_within(read, program.parent[body[0]])
        or program.scope_of(read) is not program.scope_of(point)
    ]
    return best if len(in_step) > 1 or best.computed else None


def _tail(program: Program, body: list[ast.stmt]) -> list[ast.stmt]:
    """The statements after the last that runs a model or an optimizer in most steps."""
    while True:
        kinds = (Work.TRAINING if _is_occasional(program, s) else MODEL_WORK for s in body)
        working = [s for s, kind in zip(body, kinds, strict=True) if own_work(program, [s]) & kind]
        if not working:
            return []
        rest = program.after(working[-1])
        if rest or not isinstance(working[-1], ast.With):
            return rest
        body = working[-1].body


def _is_occasional(program: Program, statement: ast.stmt) -> bool:
    return is_periodic(statement) or (isinstance(statement, ast.If) and not statement.orelse)


def _variables_read(program: Program, body: list[ast.stmt]) -> Iterator[ast.Name]:
    """Those that the tail reads at every step, also in functions that it chooses at run time."""
    for statement in _tail(program, body):
        for node in program.within(statement, ast.expr):
            given = [reads(program)[node].tensor] if node in reads(program) else []
            if (
                isinstance(node, ast.Call)
                and _is_chosen_at_run_time(program, node)
                and not is_on_device(program, node)
            ):
                given = node.args
            if given and runs_at_every_step(program, node):
                names = (name for part in given for name in program.within(part, ast.Name))
                yield from (name for name in names if not program.name_of(name))


def _is_cheap(program: Program, copy: HostCopy) -> bool:
    """Whether no large tensor is copied just to be reduced, unless that is in another function."""
    scope = program.scope_of(copy.point)
    here = (node for node in copy.computed if program.scope_of(node) is scope)
    used = {name.id for node in here for name in program.within(node, ast.Name)}
    return all(is_small(program, name) for key, name in copy.variables.items() if key in used)


def _is_chosen_at_run_time(program: Program, call: ast.Call) -> bool:
    """Whether it runs one of the project's functions that was taken by name, or from a list."""
    stores = reaching(program, call.func) if isinstance(call.func, ast.Name) else []
    is_item = any(source_of_item(program, store) for store in stores)
    return bool(looked_up(program, call)) or len(program.callees(call)) > (0 if is_item else 1)
