"""Splitting a report into what must be computed now, and what can run after the sync."""

from __future__ import annotations

import ast

from placefix.interpreter import values
from placefix.model.changes import FunctionNode
from placefix.semantic.nodes import method_of, receiver_of
from placefix.semantic.scopes import COMPREHENSIONS, fresh_name, stores
from placefix.training.captures import Capture, has_fixed_length, is_namesake, run_by
from placefix.training.effects import inside
from placefix.training.loops import rest_of_step
from placefix.training.reads import reads
from placefix.training.reports import channel
from placefix.training.tensors import is_fresh, is_on_device
from placefix.training.work import Work, reach, work_in

_PURE = {"len", "int", "float", "str", "round", "min", "max", "abs", "format", "dict"}
_OBJECTS = (values.Instance, values.Mapping, values.Sequence)
_EXITS = ("sys.exit", "builtins.exit", "builtins.quit")


class Closure(Capture):
    """The parameters of a function that runs some reports, and the arguments for them."""

    @property
    def anchor(self) -> ast.stmt:
        """What to define the function before: a loop, or a step function's body."""
        program, first = self.program, self.statements[0]
        if not program.is_within(first, self.loop.node):
            function = program.scope_of(first)
            assert isinstance(function, FunctionNode)
            return function.body[0]
        loops = [n for n in program.enclosing(first) if isinstance(n, ast.For | ast.While)]
        return loops[-1]

    def split(self) -> bool:
        """Fill in the arguments; False if the report could come out differently."""
        for statement in self.statements:
            call = _call_of(statement)
            subject, parts = call.func, [*call.args, *call.keywords]
            keys = [node.slice for node in ast.walk(subject) if isinstance(node, ast.Subscript)]
            for name in (node for node in ast.walk(subject) if isinstance(node, ast.Name)):
                if any(self.program.is_within(name, key) for key in keys):
                    continue
                bindings = stores(self.program, name)
                if any(binding in run_by(self.program, self.loop) for binding in bindings):
                    return False  # a file that is opened within a step is closed by then
                if self._changes(name):
                    self._pass(name)
            if self._looks_at_later_state(call) or not all(map(self._visit, (*keys, *parts))):
                return False
        return True

    def definition(self, name: str) -> str:
        return "\n    ".join([f"def {name}({', '.join(self.arguments)}):", *self.lines()])

    def is_overtaken(self, postponed: set[ast.AST]) -> bool:
        """Whether the rest of the step writes to the same place first, or ends the program."""
        program = self.program
        own = {channel(program, _call_of(statement)) for statement in self.statements}
        return any(
            channel(program, node) in own
            or isinstance(node, ast.Raise)
            or program.called(node) in _EXITS
            for node in reach(program, self._rest(), postponed.__contains__)
        )

    def _rest(self) -> list[ast.stmt]:
        return rest_of_step(self.program, self.statements[-1], self.loop)

    def _looks_at_later_state(self, call: ast.Call) -> bool:
        """Whether a logging function shows a counter, say, that the rest of the step changes."""
        program = self.program
        seen = [n for n in inside(program, call) if isinstance(n, ast.Name | ast.Attribute)]
        later = list(reach(program, self._rest())) if seen else []
        written = (n for n in later if isinstance(getattr(n, "ctx", None), ast.Store))
        if any(is_namesake(node, one) for node in written for one in seen):
            return True
        # A method call can change an object, as a scheduler's step does the learning rate.
        parts = (n for n in seen if getattr(n, "id", "") != "self" and not program.name_of(n))
        has_objects = any(isinstance(v, _OBJECTS) for node in parts for v in program.values(node))
        calls = (n for n in later if isinstance(n, ast.Call) and not channel(program, n))
        return has_objects and any(not program.called(node) for node in calls)

    def _visit(self, node: ast.AST) -> bool:
        program = self.program
        if read := reads(program).get(node):
            return read.form != "object" and self._pass(read.tensor)
        if isinstance(node, ast.Name):
            is_container = {values.Mapping, values.Sequence}.intersection(
                map(type, program.values(node))
            )
            later = reach(program, self._rest())
            if is_container and any(is_namesake(n, node) for n in later):
                return False
            return not self._changes(node) or self._pass(node)
        if isinstance(node, ast.expr) and not self._can_run_later(node):
            if not any(inner in reads(program) for inner in ast.walk(node)):
                return self._pass(node)
            if not program.called(node).startswith("numpy."):
                return False
        return all(self._visit(child) for child in ast.iter_child_nodes(node))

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
            case ast.Subscript(whole):
                return getattr(whole, "attr", "") == "shape"
        return True

    def _changes(self, name: ast.Name) -> bool:
        """Whether the variable may be bound again after the function is defined."""
        program = self.program
        bindings = stores(program, name)
        return any(
            program.is_within(binding, self.anchor) or binding in run_by(program, self.loop)
            for binding in bindings
        )

    def _pass(self, node: ast.expr) -> bool:
        program = self.program
        code = self.code(node, ".clone()" * self._is_updated_later(node))
        if isinstance(node, ast.Name):
            self.arguments[node.id] = code
            return True
        if program.is_conditional(node, program.statement_of(node)) or "\n" in code:
            return False
        used = {n.id for s in self.statements for n in ast.walk(s) if isinstance(n, ast.Name)}
        name = self.name_of(code) or fresh_name({*used, *self.arguments}, *self.wishes(node))
        self.arguments[name], self.renamed[node] = code, name
        return True

    def _is_updated_later(self, node: ast.expr) -> bool:
        """A closure holds the tensor itself, and would see a later change made in place."""
        program = self.program
        if not is_on_device(program, node) or is_fresh(program, node):
            return False
        has_work = bool(work_in(program, self._rest()) & Work.DEVICE)
        return has_work and not self._is_only_rebound(node)

    def _is_only_rebound(self, node: ast.expr) -> bool:
        """Whether it is a running figure that the rest of the step does not add to."""
        run = (n.target for n in run_by(self.program, self.loop) if isinstance(n, ast.AugAssign))
        later = reach(self.program, self._rest())
        changed = (getattr(n, "target", None) or receiver_of(n, "zero_") for n in later)
        return any(is_namesake(n, node) for n in run) and not any(
            is_namesake(n, node) for n in changed
        )


def _call_of(report: ast.stmt) -> ast.Call:
    assert isinstance(report, ast.Expr) and isinstance(report.value, ast.Call)
    return report.value
