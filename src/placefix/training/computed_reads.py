"""Reads that compute what they read, as `scores.argmax().item()` does.

After a sync that is a graph of its own, and before one it runs the step's work twice.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.nodes import is_store, method_of, start
from placefix.semantic.scopes import COMPREHENSIONS, loads
from placefix.training.loops import own_work, step_loop
from placefix.training.program import Program
from placefix.training.reads import Read, is_plain, reads, reads_in
from placefix.training.reports import is_report
from placefix.training.step_functions import step_bodies
from placefix.training.syncs import MODEL_WORK
from placefix.training.variables import is_shared
from placefix.training.work import Work


def computed_reads(program: Program) -> Iterator[tuple[Read, ast.stmt]]:
    """Each that every step makes, and the statement before which it can be computed."""
    for body in step_bodies(program):
        run: list[ast.stmt] = []  # from a read on, with no branch or device work in between
        for index, statement in enumerate(body):
            found = list(_unconditional_reads(program, statement))
            if found or run:
                run.append(statement)
            # Reports alone are better off in a step closure.
            is_needed = not all(is_report(program, reading) for reading in run[:1])
            if is_needed and own_work(program, body[: index + 1]) & MODEL_WORK:
                for read in found:
                    if not is_plain(read) and _can_precede(program, read, run):
                        yield read, run[0]
            is_simple = isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr)
            if not is_simple or own_work(program, [statement]) & Work.DEVICE:
                run = []


def _unconditional_reads(program: Program, statement: ast.stmt) -> Iterator[Read]:
    for read in reads_in(program, program.within(statement)):
        is_repeated = isinstance(statement, ast.While) or any(
            isinstance(outer, COMPREHENSIONS) for outer in program.enclosing(read.node)
        )
        is_own = program.statement_of(read.node) is statement and read.form != "object"
        if is_own and not is_repeated and not program.is_conditional(read.node, statement):
            yield read


def _can_precede(program: Program, read: Read, run: list[ast.stmt]) -> bool:
    """Whether its tensor is the same if it is computed before all these statements."""
    parts = list(program.within(read.tensor))
    written = {n.id for s in run[:-1] for n in program.within(s, ast.Name) if is_store(n)}
    calls = (call for statement in run for call in program.within(statement, ast.Call))
    follows_a_call = any(
        start(call) < start(read.node)
        and not program.is_within(read.node, call)
        and call not in reads(program)
        for call in calls
    )
    is_state = any(
        program.callees(part)
        or (isinstance(part, ast.Name) and is_shared(program, part))
        or (isinstance(part, ast.Attribute | ast.Subscript) and not program.call_of(part))
        for part in parts
        if not program.name_of(part)
    )
    return not (is_state and (follows_a_call or run[1:])) and not any(
        (part in reads(program) and part is not read.node)
        or isinstance(part, ast.NamedExpr)
        or (isinstance(part, ast.Name) and part.id in written)
        for part in parts
    )


def comprehensions_of_figures(program: Program) -> Iterator[tuple[ast.Name, Read]]:
    """`norms = {name: p.norm().item() for ...}`, or such a list: its variable, and the read."""
    for read in reads(program).values():
        whole = program.parent[read.node]
        match program.parent.get(whole), whole:
            case ast.Assign([ast.Name() as target]), (ast.ListComp(item) | ast.DictComp(_, item)):
                is_figure = item is read.node and method_of(item) == "item" and not is_plain(read)
                if is_figure and not step_loop(program, whole):
                    yield target, read


def dictionaries_read_by_item(program: Program) -> Iterator[tuple[ast.Call, ast.expr]]:
    """Each `figures.items()`, and `figures`, in a loop that reads every value as a number."""
    for call, table in program.method_calls("items"):
        match clause := program.parent[call]:
            case ast.For(ast.Tuple([_, ast.Name() as value])) | ast.comprehension(
                ast.Tuple([_, ast.Name() as value]), ifs=[]
            ) if isinstance(table, ast.Name):
                loop = clause if isinstance(clause, ast.For) else program.parent[clause]
                uses = [use for use in loads(program, value) if program.is_within(use, loop)]
                found = [reads(program).get(program.parent[program.parent[use]]) for use in uses]
                if uses and all(
                    read
                    and method_of(read.node) == "item"
                    and not program.is_conditional(read.node, loop)
                    for read in found
                ):
                    yield call, table
