"""Where a step loop syncs, and where it should."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from placefix.semantic.caching import remembered
from placefix.semantic.conditions import is_none_test
from placefix.semantic.nodes import is_store
from placefix.semantic.scopes import stores
from placefix.source.file import Span
from placefix.training.effects import reads_the_clock
from placefix.training.loops import (
    StepLoop,
    exits,
    is_periodic,
    iteration,
    loops_running,
    own_nodes,
    own_work,
    rest_of_step,
    step_loop,
    step_loops,
)
from placefix.training.program import Program
from placefix.training.reads import Read, is_plain, reads_in
from placefix.training.step_functions import is_in_a_step
from placefix.training.tensors import is_on_device
from placefix.training.work import SYNCS, Work, work_in

PENDING = Work.DEVICE | Work.CLOSURE
_OF_THE_STEP = Work.TRAINING | Work.CLOSURE | Work.COLLECTIVE
_DEEPEST = 4  # step functions that are followed in a row
MODEL_WORK = Work.FORWARD | Work.TRAINING | Work.CLIP


def always_syncs(program: Program, statement: ast.stmt) -> bool:
    return not isinstance(statement, ast.If) and bool(own_work(program, [statement]) & Work.SYNC)


def is_bare_sync(program: Program, statement: ast.stmt) -> bool:
    """Whether it is just a sync, and one that does not wait."""
    match statement:
        case ast.Expr(ast.Call(_, [], []) as call):
            return program.called(call) in SYNCS
    return False


def explicit_syncs(program: Program, loop: StepLoop) -> list[ast.stmt]:
    """The statements that sync on every iteration."""
    return [statement for statement in loop.body if always_syncs(program, statement)]


def reads_of(program: Program, code: Iterable[ast.AST]) -> list[Read]:
    """The reads that some code runs, also through calls, apart from its step loops."""
    return list(reads_in(program, own_nodes(program, code)))


def has_reads(program: Program, code: Iterable[ast.AST]) -> bool:
    return any(reads_in(program, own_nodes(program, code)))


def waits(program: Program, block: list[ast.stmt]) -> bool:
    """Whether it reads, saves, or hands a tensor to a library that will read it."""
    return has_reads(program, block) or any(
        (name := program.called(node)).endswith(".save")
        or (
            name.partition(".")[0] not in ("", "builtins", "torch", "torch_xla")
            and any(is_on_device(program, given) for given in node.args)
        )
        for node in own_nodes(program, block)
        if isinstance(node, ast.Call)
    )


def last_work(program: Program, block: list[ast.stmt], kinds: Work = PENDING) -> int:
    """The index of the statement that the sync belongs after.

    What runs only now and then, such as drawing samples, is no part of the step.
    """
    for index, statement in reversed(list(enumerate(block))):
        work = _usual_work(program, statement)
        is_occasional = isinstance(statement, ast.If) and not statement.orelse
        if work & kinds & (_OF_THE_STEP if is_occasional else PENDING):
            return index
    return len(block) - 1


@remembered
def _usual_work(program: Program, statement: ast.stmt) -> Work:
    """Its work, apart from what it does every so many steps that is no training or closure."""

    def is_apart(node: ast.AST) -> bool:
        is_pause = is_periodic(node) and not own_work(program, [node]) & _OF_THE_STEP
        return is_pause or step_loop(program, node) is not None

    return work_in(program, [statement], is_apart)


def can_follow_the_sync(program: Program, node: ast.AST, loop: StepLoop) -> bool:
    """Whether a sync can go before it, after which the step only transfers what is computed."""
    for index, statement in enumerate(loop.body):
        if program.is_within(node, statement):
            return (
                index > last_work(program, loop.body)
                and not own_work(program, [statement]) & PENDING
                and not any(is_bare_sync(program, later) for later in program.after(statement))
                and all(map(is_plain, reads_of(program, loop.body[index : index + 1])))
            )
    return False


def turning_point(program: Program, loop: StepLoop) -> ast.stmt | None:
    """The one place where every step must read, if device work comes both before and after it.

    A sync there is the only one needed: what follows joins the next step's graph.
    """
    line = [s for s in _straight_line(program, loop.body) if program.is_within(s, loop.node)]
    reading = [
        statement
        for statement in line
        if any(runs_at_every_step(program, r.node) for r in reads_of(program, [statement]))
    ]
    if not reading or loop.work & Work.CLOSURE:
        return None
    first, last = line.index(reading[0]), line.index(reading[-1])
    always = [r for r in reads_of(program, reading) if runs_at_every_step(program, r.node)]
    other_syncs = [s for s in line if always_syncs(program, s) and s is not line[first - 1]]
    is_simple = all(
        program.is_within(r.node, loop.node) and not program.is_conditional(r.node, loop.node)
        for r in always
    )
    is_between = (
        own_work(program, line[:first]) & MODEL_WORK
        and not own_work(program, line[first:last]) & Work.DEVICE
        and any(_usual_work(program, later) & Work.DEVICE for later in line[last:])
    )
    return reading[0] if is_simple and is_between and not other_syncs else None


def _straight_line(program: Program, block: list[ast.stmt], depth: int = 0) -> Iterator[ast.stmt]:
    """The statements of a block, and before each call those of a step function that it calls."""
    for statement in block:
        if isinstance(statement, ast.With) and own_work(program, statement.body):
            yield from _straight_line(program, statement.body, depth)
            continue
        is_simple = not any(isinstance(child, ast.stmt) for child in program.children[statement])
        for call in program.within(statement, ast.Call) if is_simple and depth < _DEEPEST else ():
            match program.callees(call):
                case [ast.FunctionDef(body=body)] if own_work(program, body) & MODEL_WORK:
                    yield from _straight_line(program, body, depth + 1)
        yield statement


def first_trailing_read(program: Program, loop: StepLoop) -> ast.stmt | None:
    """The first statement that reads at every step, once the model and the optimizer are done."""
    for statement in _straight_line(program, loop.body):
        asked = (
            statement.test
            if isinstance(statement, ast.If) and is_periodic(statement)
            else statement
        )
        if has_reads(program, [asked]) and not work_in(program, [asked]) & MODEL_WORK:
            rest = [statement, *rest_of_step(program, statement, loop)]
            if not any(
                own_work(program, [s]) & (Work.TRAINING if is_periodic(s) else MODEL_WORK)
                for s in rest
            ):
                return statement
    return None


def first_plain_read(program: Program, loop: StepLoop) -> ast.stmt | None:
    """The first statement after a model's work that takes a tensor as it is, at every step."""
    line = [s for s in _straight_line(program, loop.body) if program.is_within(s, loop.node)]
    for index, statement in enumerate(line):
        found = list(reads_in(program, program.within(statement)))
        is_ready = all(is_plain(r) and not program.is_conditional(r.node, loop.node) for r in found)
        if found and is_ready and not isinstance(statement, ast.For | ast.While | ast.Try):
            return statement if own_work(program, line[:index]) & MODEL_WORK else None
    return None


def early_syncs(program: Program, loop: StepLoop) -> Iterator[ast.stmt]:
    """The syncs right after the optimizer's step that more device work follows, and no read."""
    for statement in _straight_line(program, loop.body):
        if not (isinstance(statement, ast.Expr) and program.called(statement.value) in SYNCS):
            continue
        rest = rest_of_step(program, statement, loop)
        is_timed = any(reads_the_clock(program, node) for node in own_nodes(program, rest))
        if is_timed and not is_bare_sync(program, statement):
            continue
        is_local = program.is_within(statement, loop.node)
        callers = () if is_local else program.callers(program.scope_of(statement))
        if not all(loops_running(program, call) for call in callers):
            continue
        work = own_work(program, program.before(statement))
        for later in rest if work & Work.STEP else ():
            if isinstance(later, ast.If) or has_reads(program, [later]):
                break
            if own_work(program, [later]) & Work.DEVICE:
                yield statement
                break


def is_pending_before(program: Program, node: ast.stmt, loop: StepLoop) -> bool:
    """Whether this iteration has work or closures that no sync has run by this point."""
    for outer in (node, *program.enclosing(node)):
        if outer is loop.node:
            break
        for earlier in reversed(program.before(outer)) if isinstance(outer, ast.stmt) else ():
            if always_syncs(program, earlier):
                return False
            if own_work(program, [earlier]) & PENDING:
                return True
    callers = () if program.is_within(node, loop.node) else program.callers(program.scope_of(node))
    inside = (call for call in callers if program.is_within(call, loop.node))
    return any(is_pending_before(program, program.statement_of(call), loop) for call in inside)


def ends_in_sync(program: Program, loop: StepLoop) -> bool:
    """Whether a sync follows all the work of each iteration, however the iteration ends."""
    last = loop.body[last_work(program, loop.body) :]
    if not loop.is_wrapped and not any(always_syncs(program, statement) for statement in last):
        return False
    return not any(unsynced_exits(program, loop))


def unsynced_exits(program: Program, loop: StepLoop) -> Iterator[ast.stmt]:
    for early in exits(program, loop.node):
        is_covered = loop.is_wrapped and isinstance(early, ast.Continue)
        if not is_covered and is_pending_before(program, early, loop):
            yield early


@remembered
def spans_before_a_sync(program: Program) -> set[Span]:
    """The code that only step loops run, and always with their sync still to come."""
    synced = [loop for loop in step_loops(program) if ends_in_sync(program, loop)]
    spans = set()
    for loop in synced:
        last = max(map(loop.body.index, explicit_syncs(program, loop)), default=len(loop.body))
        spans |= {
            program.file_of(node).span(node)
            for node in own_nodes(program, iteration(loop.node)[: last + 1])
            if isinstance(node, ast.expr | ast.stmt)
            and all(other in synced for other in loops_running(program, node))
        }
    return spans


def runs_at_every_step(program: Program, node: ast.AST) -> bool:
    if loops := loops_running(program, node):
        return any(_runs_always(program, node, loop) for loop in loops)
    return is_in_a_step(program, node) and not any(map(is_periodic, program.enclosing(node)))


def _runs_always(program: Program, node: ast.AST, loop: StepLoop, depth: int = 0) -> bool:
    outer = loop.node if program.is_within(node, loop.node) else program.scope_of(node)
    branches = (n for n in program.enclosing(node) if isinstance(n, ast.If) and not n.orelse)
    guards = (branch for branch in branches if not _is_setting(program, branch.test, loop))
    if any(program.is_within(n, outer) and not program.is_within(node, n.test) for n in guards):
        return False
    callers = (call for call in program.callers(outer) if loop in loops_running(program, call))
    return outer is loop.node or any(
        depth < _DEEPEST and _runs_always(program, call, loop, depth + 1) for call in callers
    )


def _is_setting(program: Program, test: ast.expr, loop: StepLoop) -> bool:
    """`args.clip` or `clip is not None`: if it holds at all, then in every step."""
    if isinstance(test, ast.Compare) and is_none_test(test):
        test = test.left
    if isinstance(test, ast.Attribute):
        written = (n for n in program.attributes(test.attr) if is_store(n))
        is_kept = not any(loop in loops_running(program, n) for n in written)
        return is_kept and _is_setting(program, test.value, loop)
    return (
        isinstance(test, ast.Name)
        and program.scope_of(test) is program.scope_of(loop.node)
        and not any(program.is_within(store, loop.node) for store in stores(program, test))
    )
