"""Step closures: which reports can run after the sync, and what they must be given for that."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby

from placefix.interpreter import values
from placefix.interpreter.objects import Instance
from placefix.model.changes import FunctionNode
from placefix.semantic.conditions import gives_up
from placefix.semantic.flow import is_always_bound
from placefix.semantic.nodes import is_store, method_of, receiver_of
from placefix.semantic.scopes import COMPREHENSIONS, fresh_name, is_receiver, stores
from placefix.training.accesses import may_alias
from placefix.training.captures import Capture, Captured, has_fixed_length, run_by
from placefix.training.effects import run_by_call
from placefix.training.loops import StepLoop, iteration, loops_running, own_nodes, rest_of_step
from placefix.training.naming import names_for
from placefix.training.program import Program
from placefix.training.reads import reads, reads_in
from placefix.training.reports import channel, is_bar_update, is_report
from placefix.training.syncs import (
    can_follow_the_sync,
    first_trailing_read,
    has_reads,
    is_pending_before,
)
from placefix.training.tensors import is_fresh, is_on_device
from placefix.training.work import Work, reach, work_in

_PURE = {"len", "int", "float", "str", "round", "min", "max", "abs", "format", "dict"}
_CONTAINERS = (values.Mapping, values.Sequence)


def closures(program: Program, loop: StepLoop) -> list[Closure]:
    """The runs of reports that would read in mid-step, and can wait for the sync."""
    found: list[Closure] = []
    deferred: set[ast.AST] = set()
    read = first_trailing_read(program, loop)
    is_synced = read and loop.is_wrapped and not is_report(program, read)
    after_sync = rest_of_step(program, read, loop) if read and is_synced else []
    groups = list(_groups(program, loop))
    if not loop.is_wrapped and all(can_follow_the_sync(program, g[0], loop) for g in groups):
        return []
    for group in reversed(groups):  # one may wait only if the later ones do
        if any(program.is_within(group[0], later) for later in after_sync):
            continue
        if _follows_a_read(program, group[0], loop):
            continue
        closure = Closure(program, loop, group)
        if is_pending_before(program, group[0], loop) and closure.capture(deferred):
            deferred.update(group)
            found.insert(0, closure)
    return found


def _follows_a_read(program: Program, report: ast.stmt, loop: StepLoop) -> bool:
    """Whether it is in an occasional block that needs a sync anyway, for what else it reads."""
    block = program.parent[report]
    if block not in loop.body or not isinstance(block, ast.If):
        return False
    others = [statement for statement in block.body if not is_report(program, statement)]
    return has_reads(program, others) and can_follow_the_sync(program, report, loop)


def _groups(program: Program, loop: StepLoop) -> Iterator[list[ast.stmt]]:
    """Runs of reports that read from the device. Bars, which may skip steps, are kept apart."""

    def run_of(statement: ast.stmt) -> tuple[int, bool] | None:
        # A function that is also called outside the loop might never see the sync.
        is_local = program.is_within(statement, loop.node)
        callers = [] if is_local else program.callers(program.scope_of(statement))
        is_own = all(loops_running(program, node) == [loop] for node in (statement, *callers))
        if is_own and is_report(program, statement):
            return id(program.block_of(statement)), is_bar_update(statement)
        return None

    statements = (n for n in own_nodes(program, iteration(loop.node)) if isinstance(n, ast.stmt))
    for key, run in groupby(statements, run_of):
        group = list(run)
        if key and any(reads_in(program, (node for s in group for node in program.within(s)))):
            yield group


class Closure(Capture):
    """A function that runs some reports; what it captures becomes its parameters."""

    @property
    def anchor(self) -> ast.stmt:
        """What to define the function before: a loop, or a step function's body."""
        program, first = self.program, self.statements[0]
        if program.is_within(first, self.loop.node):
            return [n for n in program.enclosing(first) if isinstance(n, ast.For | ast.While)][-1]
        function = program.scope_of(first)
        assert isinstance(function, FunctionNode)
        return function.body[0]

    @property
    def tensors(self) -> list[str]:
        """The parameters that it reads as numbers."""
        read = {r.tensor for r in reads_in(self.program, self.nodes) if r.form == "number"}
        return [name for name, captured in self.captured.items() if captured.value in read]

    def capture(self, deferred: set[ast.AST]) -> bool:
        """Find the parameters; False if the output could differ."""
        return (
            self.can_be_indented()
            and self.stays_in_its_context()
            and all(map(self._capture_call, self._calls))
            and not self._is_overtaken(deferred)
        )

    @property
    def _calls(self) -> list[ast.Call]:
        values = (s.value for s in self.statements if isinstance(s, ast.Expr))
        return [call for call in values if isinstance(call, ast.Call)]

    @cached_property
    def _rest(self) -> list[ast.stmt]:
        return rest_of_step(self.program, self.statements[-1], self.loop)

    @cached_property
    def _later(self) -> list[ast.AST]:
        return list(reach(self.program, self._rest))

    def _capture_call(self, call: ast.Call) -> bool:
        program = self.program
        keys = [node.slice for node in program.within(call.func, ast.Subscript)]
        for name in program.within(call.func, ast.Name):
            if any(program.is_within(name, key) for key in keys):
                continue
            if not run_by(program, self.loop).isdisjoint(stores(program, name)):
                return False  # a file that is opened within a step is closed by then
            if self._is_rebound(name) and not self._pass(name):
                return False
        parts = (*keys, *call.args, *call.keywords)
        return not self._shows_later_state(call) and all(map(self._visit, parts))

    def _is_overtaken(self, deferred: set[ast.AST]) -> bool:
        """Whether the rest of the step writes to the same place first, or ends the program."""
        program = self.program
        own = {channel(program, call) for call in self._calls}
        return any(
            channel(program, node) in own or gives_up(program, node)
            for node in reach(program, self._rest, deferred.__contains__)
        )

    def _shows_later_state(self, call: ast.Call) -> bool:
        """Whether a logging function shows a counter, say, that the rest of the step changes."""
        program = self.program
        shown = [n for n in run_by_call(program, call) if isinstance(n, ast.Name | ast.Attribute)]
        if any(may_alias(program, n, one) for n in filter(is_store, self._later) for one in shown):
            return True
        # A method call can change an object, as a scheduler's step does the learning rate.
        parts = (n for n in shown if not is_receiver(program, n) and not program.name_of(n))
        known = (value for node in parts for value in program.values(node))
        return any(isinstance(value, (Instance, *_CONTAINERS)) for value in known) and any(
            isinstance(node, ast.Call) and not channel(program, node) and not program.called(node)
            for node in self._later
        )

    def _visit(self, node: ast.AST) -> bool:
        program = self.program
        if read := reads(program).get(node):
            return read.form != "object" and self._pass(read.tensor)
        if isinstance(node, ast.Name):
            is_container = any(isinstance(value, _CONTAINERS) for value in program.values(node))
            if is_container and any(may_alias(program, n, node) for n in self._later):
                return False
            return not self._is_rebound(node) or self._pass(node)
        if isinstance(node, ast.expr) and not self._can_run_later(node):
            if not any(reads_in(program, program.within(node))):
                return self._pass(node)
            if not program.called(node).startswith("numpy."):
                return False
        return all(map(self._visit, program.children[node]))

    def _can_run_later(self, node: ast.expr) -> bool:
        program = self.program
        if is_on_device(program, node) or isinstance(node, (*COMPREHENSIONS, ast.NamedExpr)):
            return False
        match node:
            case ast.Call(_, [sized]) if program.called(node) == "builtins.len":
                return has_fixed_length(program, sized)
            case ast.Call():
                package, _, name = program.called(node).rpartition(".")
                is_pure = package == "math" or (package == "builtins" and name in _PURE)
                return is_pure or method_of(node) in ("format", "size")
            case ast.Attribute():
                return not self.may_change(node)
            case ast.Subscript(ast.Attribute(_, "shape")):
                return True
        return not isinstance(node, ast.Subscript)

    def _is_rebound(self, name: ast.Name) -> bool:
        """Whether the variable may be bound again after the function is defined."""
        return any(
            self.program.is_within(store, self.anchor) or store in run_by(self.program, self.loop)
            for store in stores(self.program, name)
        )

    def _pass(self, node: ast.expr) -> bool:
        program, captured = self.program, Captured(node, clone=self._may_be_mutated(node))
        statement = program.statement_of(node)
        is_conditional = program.is_conditional(node, statement)
        if isinstance(node, ast.Name):
            self.captured[node.id] = captured
            return not is_conditional or is_always_bound(program, node, statement)
        if is_conditional or any(channel(program, n) for n in reach(program, [node])):
            return False  # it would run when it should not, or write before an earlier report
        taken = {*(n.id for n in self.nodes if isinstance(n, ast.Name)), *self.captured}
        return self.add(captured, fresh_name(taken, *names_for(program, node)), node)

    def _may_be_mutated(self, node: ast.expr) -> bool:
        """A closure holds the tensor itself, and would see a later change made in place."""
        program = self.program
        if not is_on_device(program, node) or is_fresh(program, node):
            return False

        def updates(code: Iterable[ast.AST]) -> bool:
            targets = (
                n.target if isinstance(n, ast.AugAssign) else receiver_of(n, "zero_") for n in code
            )
            return any(may_alias(program, target, node) for target in targets)

        is_complete_sum = updates(run_by(program, self.loop)) and not updates(self._later)
        return bool(work_in(program, self._rest) & Work.DEVICE) and not is_complete_sum
