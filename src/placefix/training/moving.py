"""Reads in the middle of a step that can move behind its last device work."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from placefix.interpreter.objects import Instance
from placefix.interpreter.values import Mapping, Sequence
from placefix.semantic.conditions import gives_up
from placefix.semantic.nodes import attribute_name, is_store, method_of, receiver_of, start
from placefix.semantic.scopes import Variable, mentions, variable_of
from placefix.training.accesses import touches
from placefix.training.effects import can_run_any_time
from placefix.training.interruptions import catchers_around
from placefix.training.loops import own_work
from placefix.training.program import Program
from placefix.training.reads import Read, is_within_a_read, reads_in
from placefix.training.reports import channel, is_report
from placefix.training.step_functions import step_bodies
from placefix.training.syncs import last_work
from placefix.training.tensors import is_backpropagated, is_fresh, is_on_device
from placefix.training.variables import is_shared, receiving
from placefix.training.work import Work, reach


@dataclass
class Move:
    """Statements that read, and those that need them, which all go after `last`."""

    program: Program
    last: ast.stmt
    statements: list[ast.stmt] = field(default_factory=list)
    # Each `number = loss.item()` whose tensor may change on the way, and so is taken where it was.
    snapshots: dict[ast.stmt, tuple[ast.Name, Read]] = field(default_factory=dict)

    def take(self, statement: ast.stmt) -> bool:
        """Add a statement to those that move; False if it has to stay."""
        program = self.program
        is_own = not self.is_needed_by(statement)
        self.statements.append(statement)
        match statement:
            case ast.Assign([ast.Name() as target], value) if not is_shared(program, target):
                for read in reads_in(program, [value]):
                    is_number = read.form == "number" and method_of(value) != "numpy"
                    if is_number and not self._is_pure(value):
                        self.snapshots[statement] = target, read
                        return is_own
                return self._is_pure(value)
            case ast.Expr(ast.Call(ast.Attribute(_, "append"), [value]) as call):
                return not program.callees(call) and self._is_pure(value)
            case ast.If(test, [*reports, end], []) if gives_up(program, end):
                parts = (part for r in (*reports, end) for part in _arguments(program, r))
                is_told = all(is_report(program, r) for r in reports)
                return (
                    is_told
                    and self._can_stop_later(statement)
                    and all(map(self._is_pure, (test, *parts)))
                )
            case ast.Assert(test, message):
                parts = (part for part in (test, message) if part)
                return self._can_stop_later(statement) and all(map(self._is_pure, parts))
        return False

    def is_needed_by(self, statement: ast.stmt) -> bool:
        written = self._variables(self.statements, stored=True)
        return not written.isdisjoint(self._variables([statement]))

    def can_pass(self, statement: ast.stmt) -> bool:
        """Whether the statements mean the same after this one, which stays."""
        program, nodes = self.program, list(reach(self.program, [statement]))
        if any(
            isinstance(n, ast.Break | ast.Continue | ast.Return) for n in program.within(statement)
        ):
            return False
        calls = (moved.value for moved in self.statements if isinstance(moved, ast.Expr))
        lists = filter(None, (receiver_of(call, "append") for call in calls))
        if any(touches(program, nodes, target) for target in lists):
            return False
        if any(isinstance(moved, ast.If | ast.Assert) for moved in self.statements) and any(
            channel(program, node) or _saves(program, node) for node in nodes
        ):
            return False  # a run that should have stopped would leave something behind
        used = self._variables([s for s in self.statements if s not in self.snapshots])
        return used.isdisjoint(self._variables([statement], stored=True))

    def _variables(self, statements: list[ast.stmt], stored: bool = False) -> set[Variable]:
        names = (n for n in reach(self.program, statements) if isinstance(n, ast.Name))
        return {variable_of(self.program, n) for n in names if is_store(n) or not stored}

    def _can_stop_later(self, check: ast.stmt) -> bool:
        """Whether nothing gets to see the one update too many that a failed check now lets by."""
        program = self.program
        return not any(catchers_around(program, check)) and not program.calls("atexit.register")

    def _is_pure(self, value: ast.expr) -> bool:
        """Whether it has no effect, and depends on nothing that the step could change in place."""
        program = self.program
        for node in program.within(value, ast.expr):
            if program.name_of(node) or program.call_of(node):
                continue
            if is_on_device(program, node):
                if not (is_within_a_read(program, node) and _stays_the_same(program, node)):
                    return False
                if isinstance(node, ast.Call) and own_work(program, [node]):
                    return False
            elif isinstance(node, ast.Call):
                if program.callees(node) or not can_run_any_time(program, node):
                    return False
            elif isinstance(node, ast.Name | ast.Attribute) and any(
                isinstance(v, Instance | Mapping | Sequence) for v in program.values(node)
            ):
                return False
        return True


def moves(program: Program) -> Iterator[Move]:
    for body in step_bodies(program):
        if own_work(program, body) & Work.TRAINING:
            # Past the update at least, and past what follows it, such as an average of the weights.
            ends = range(last_work(program, body, Work.TRAINING), last_work(program, body) + 1)
            working = (
                end for end in reversed(ends) if own_work(program, [body[end]]) & Work.DEVICE
            )
            if move := next(filter(None, (_move(program, body, end) for end in working)), None):
                yield move


def _move(program: Program, body: list[ast.stmt], end: int) -> Move | None:
    """All the reads before the statement at `end`, if every one of them can follow it."""
    move = Move(program, body[end])
    for statement in body[: end + 1]:
        is_reading = _is_check(program, statement) or _is_record(statement)
        if (is_reading and any(reads_in(program, program.within(statement)))) or move.is_needed_by(
            statement
        ):
            if statement is move.last or not move.take(statement):
                return None
        elif move.statements and not move.can_pass(statement):
            return None
    return move if move.statements else None


def _is_check(program: Program, statement: ast.stmt) -> bool:
    is_guard = isinstance(statement, ast.If) and gives_up(program, statement.body[-1])
    return is_guard or isinstance(statement, ast.Assert)


def _is_record(statement: ast.stmt) -> bool:
    is_appending = isinstance(statement, ast.Expr) and method_of(statement.value) == "append"
    return is_appending or isinstance(statement, ast.Assign)


def _arguments(program: Program, statement: ast.stmt) -> list[ast.expr]:
    """What a report, an exit or a `raise` is given."""
    match statement:
        case ast.Expr(ast.Call(_, given, options)) | ast.Raise(ast.Call(_, given, options)):
            return [*given, *(option.value for option in options)]
    return []


def _saves(program: Program, node: ast.AST) -> bool:
    name = program.called(node) or method_of(node)
    return name == "builtins.open" or name.rpartition(".")[2].startswith(("save", "dump"))


def _stays_the_same(program: Program, tensor: ast.expr) -> bool:
    """A loss does too, however it was computed, unless the step itself changes it in place."""
    if isinstance(tensor, ast.Name) and is_backpropagated(program, tensor):
        later = (use for use in mentions(program, tensor) if start(use) > start(tensor))
        return not any(_is_changed_in_place(program, use) for use in later)
    return is_fresh(program, tensor)


def _is_changed_in_place(program: Program, use: ast.Name) -> bool:
    """Here, or in a function that it is passed to."""
    inner = (name for given in receiving(program, use) for name in mentions(program, given))
    return any(
        (isinstance(parent := program.parent[name], ast.AugAssign) and parent.target is name)
        or (attribute_name(parent) or "").endswith("_")
        or (attribute_name(parent) == "data" and not is_within_a_read(program, name))
        for name in (use, *inner)
    )
