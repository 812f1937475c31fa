"""Print and log from step closures, which run once the step's values exist."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import groupby

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import method_of
from placefix.semantic.scopes import claim_name
from placefix.training.closures import Closure
from placefix.training.loops import (
    StepLoop,
    iteration,
    loops_running,
    own_nodes,
    rest_of_step,
    step_loops,
)
from placefix.training.program import Program
from placefix.training.reads import reads_in
from placefix.training.reports import BAR_METHODS, is_report
from placefix.training.syncs import first_late_read, is_pending_before

NAME = "step-closure"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        if closures := _closures(program, loop):
            draft = Draft(program, spelling, closures[0].statements[0])
            for closure in closures:
                _postpone(draft, closure)
            yield draft.finding(
                "this report waits for the device in mid-step", "use a step closure"
            )


def _closures(program: Program, loop: StepLoop) -> list[Closure]:
    """Last first, since a report may wait only if those after it do."""
    postponed: set[ast.AST] = set()
    closures: list[Closure] = []
    read = first_late_read(program, loop)
    after_read = rest_of_step(program, read, loop) if read else []
    for group in reversed(list(_groups(program, loop))):
        closure = Closure(program, loop, group)
        is_early = is_pending_before(program, group[0], loop)
        if read and not is_report(program, read) and loop.is_wrapped:
            # The sync will go before that read, and so before the reports that follow it.
            is_early &= not any(program.is_within(group[0], later) for later in after_read)
        if is_early and closure.split() and not closure.is_overtaken(postponed):
            postponed.update(group)
            closures.insert(0, closure)
    return closures


def _groups(program: Program, loop: StepLoop) -> Iterator[list[ast.Expr]]:
    """Runs of reports that read from the device. Bars, which may skip steps, are kept apart."""
    statements = (n for n in own_nodes(program, iteration(loop.node)) if isinstance(n, ast.stmt))

    def run_of(statement: ast.stmt) -> tuple[int, bool] | None:
        if is_report(program, statement) and _can_move(program, statement, loop):
            return id(program.block_of(statement)), _is_bar(statement)
        return None

    for key, run in groupby(statements, run_of):
        group = [statement for statement in run if isinstance(statement, ast.Expr)]
        if key and any(reads_in(program, (node for s in group for node in ast.walk(s)))):
            yield group


def _can_move(program: Program, statement: ast.stmt, loop: StepLoop) -> bool:
    strings = (node for node in ast.walk(statement) if isinstance(node, ast.Constant))
    if any(
        "\n" in program.code(s) and s.lineno != s.end_lineno and "\n" in str(s.value)
        for s in strings
    ):
        return False  # another indentation would change a triple-quoted string
    scope = program.scope_of(statement)
    # A function that is also called outside the loop might never see the sync.
    callers = [] if program.is_within(statement, loop.node) else program.callers(scope)
    return all(loops_running(program, node) == [loop] for node in (statement, *callers))


def _is_bar(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and method_of(statement.value) in BAR_METHODS


def _postpone(draft: Draft, closure: Closure) -> None:
    program, (first, *others) = draft.program, closure.statements
    wish = "show_progress" if _is_bar(first) else "report"
    name = claim_name(program, program.scope_of(closure.anchor), wish)
    draft.insert("before", closure.anchor, closure.definition(name))
    code = draft.spell("xm.add_step_closure({}, args={})", name, closure.given, near=first)
    draft.replace(first, code)
    for other in others:
        draft.delete(other)
