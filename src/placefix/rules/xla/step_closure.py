"""Print and log from step closures, which run once the step's values exist."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import groupby

from placefix.analysis.training.closures import Closure
from placefix.analysis.training.loops import (
    StepLoop,
    layers,
    loop_around,
    outermost_loop,
    step_loops,
)
from placefix.analysis.training.program import Program, in_order, method_of
from placefix.analysis.training.reads import reads_in
from placefix.analysis.training.reports import BAR_METHODS, is_report
from placefix.analysis.training.syncs import is_pending_before
from placefix.analysis.training.variables import fresh_name, names_in
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling

_BAR_EVERY = 10  # steps between two updates of a progress bar


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    taken: dict[ast.AST, set[str]] = {}
    for loop in step_loops(program):
        postponed: set[ast.AST] = set()
        closures = []
        for group in sorted(_groups(program, loop), key=lambda group: -group[0].lineno):
            closure = Closure(program, loop, group)
            if is_pending_before(program, group[0], loop) and closure.split():
                if not closure.is_overtaken(postponed):
                    postponed.update(group)
                    closures.append(closure)
        if closures:
            scope = program.scope_of(loop.node)
            names = taken.setdefault(scope, set(names_in(program, scope)))
            draft = Draft(program, spelling, closures[-1].statements[0])
            for closure in reversed(closures):
                _postpone(draft, closure, names)
            yield draft.finding(
                "this report waits for the device in mid-step", "use a step closure"
            )


def _groups(program: Program, loop: StepLoop) -> Iterator[list[ast.stmt]]:
    """Runs of reports that read from the device. Bars, which may skip steps, are kept apart."""

    def kind(statement: ast.stmt) -> tuple[bool, bool]:
        is_movable = is_report(program, statement) and not _has_long_string(statement)
        return is_movable, _is_bar(statement)

    for node in in_order(loop.node):
        for block in (getattr(node, name, None) for name in ("body", "orelse")):
            if isinstance(block, list) and block and loop_around(program, block[0]) is loop:
                for (is_movable, _), run in groupby(block, kind):
                    group = list(run)
                    if is_movable and any(
                        reads_in(program, (n for s in group for n in ast.walk(s)))
                    ):
                        yield group


def _is_bar(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and method_of(statement.value) in BAR_METHODS


def _has_long_string(statement: ast.stmt) -> bool:
    """Moving a triple-quoted string to another indentation would change it."""
    strings = (n for n in ast.walk(statement) if isinstance(n, ast.Constant))
    return any("\n" in str(n.value).strip("\n") and n.lineno != n.end_lineno for n in strings)


def _postpone(draft: Draft, closure: Closure, taken: set[str]) -> None:
    program, loop, (first, *others) = draft.program, closure.loop.node, closure.statements
    assert isinstance(loop, ast.For | ast.While)
    name = fresh_name(taken, "show_progress" if _is_bar(first) else "report")
    taken.add(name)
    body = "".join(f"\n    {line}" for line in closure.body())
    draft.insert(
        "before",
        outermost_loop(program, loop),
        f"def {name}({', '.join(closure.arguments)}):{body}",
    )
    given = ", ".join(closure.arguments.values()) + "," * (len(closure.arguments) == 1)
    code = draft.spell("xm.add_step_closure({}, args=({}))", name, given)
    if _is_bar(first) and isinstance(loop, ast.For) and not program.is_conditional(first, loop):
        code = f"if {_counter(draft, loop)} % {_BAR_EVERY} == 0:\n    {code}"
    draft.replace(first, code)
    for other in others:
        draft.delete(other)


def _counter(draft: Draft, loop: ast.For) -> str:
    """The name of the loop's index, which is added if it has none."""
    program = draft.program
    is_counted = any(
        program.called(part) == "builtins.enumerate" for part in layers(program, loop.iter)
    )
    match loop.target:
        case ast.Tuple([ast.Name(index), _]) if is_counted:
            return index
    index = fresh_name(names_in(program, program.scope_of(loop)), "step", "batch_index")
    target = program.code(loop.target)
    is_bare = isinstance(loop.target, ast.Tuple) and not target.startswith("(")
    draft.replace(loop.target, f"{index}, ({target})" if is_bare else f"{index}, {target}")
    draft.wrap(loop.iter, "enumerate(", ")")
    return index
