"""The reads that a step still makes once its model and its optimizer are done."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.flow import reaching
from placefix.semantic.scopes import COMPREHENSIONS
from placefix.training.closures import closures
from placefix.training.copies import HostCopy
from placefix.training.items import source_of_item
from placefix.training.lookups import looked_up
from placefix.training.loops import StepLoop, is_periodic, own_work
from placefix.training.program import Program
from placefix.training.reads import Read, is_plain, reads, reads_in
from placefix.training.reports import is_report
from placefix.training.syncs import MODEL_WORK, runs_at_every_step
from placefix.training.tensors import is_on_device, is_small
from placefix.training.work import Work


def tail_copy(program: Program, loop: StepLoop) -> HostCopy | None:
    """One copy to the CPU that can serve several reads, or spare them a graph of their own."""
    best = None
    first_reads: dict[str, ast.Name] = {}
    for name in _variables_read(program, loop):
        first_reads.setdefault(name.id, name)
    seeds = list(first_reads.values())
    if not seeds:
        return None
    point = next(s for s in _tail(program, loop) if program.is_within(seeds[0], s))
    if any(point in closure.statements for closure in closures(program, loop)):
        return None
    for seed in seeds:
        trial = HostCopy(program, point)
        names = [*(best.variables.values() if best else ()), seed]
        if all(map(trial.copy, names)) and _is_cheap(program, trial):
            best = trial
    if best is None:
        return None
    in_loop = [
        read
        for read in best.reads
        if program.is_within(read, loop.node)
        or program.scope_of(read) is not program.scope_of(point)
    ]
    return best if len(in_loop) > 1 or best.computed else None


def computed_read(program: Program, loop: StepLoop) -> Read | None:
    """A step's only read, if it computes what it reads, as `scores.argmax().item()` does."""
    tail = _tail(program, loop)
    found = [r for s in tail for r in reads_in(program, program.within(s))]
    match [read for read in found if runs_at_every_step(program, read.node)]:
        case [read] if not is_plain(read) and read.form not in ("text", "object"):
            statement = program.statement_of(read.node)
            is_once = statement in tail and not isinstance(statement, ast.While)
            is_local = not any(isinstance(n, COMPREHENSIONS) for n in program.enclosing(read.node))
            is_always = not program.is_conditional(read.node, statement)
            if is_once and is_local and is_always and not is_report(program, statement):
                return read
    return None


def _tail(program: Program, loop: StepLoop) -> list[ast.stmt]:
    """The statements after the last that runs a model or an optimizer in most steps."""
    body = loop.body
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


def _variables_read(program: Program, loop: StepLoop) -> Iterator[ast.Name]:
    """Those that the tail reads at every step, also in functions that it chooses at run time."""
    for statement in _tail(program, loop):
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
