"""Whether some statements of a step can run after its loop, and what must be kept for that."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from placefix.interpreter.objects import Instance
from placefix.interpreter.values import Mapping, Sequence, Tensor
from placefix.semantic.flow import assigned_to, is_always_bound, reaching
from placefix.semantic.nodes import is_store, method_of, start
from placefix.semantic.scopes import (
    COMPREHENSIONS,
    fresh_name,
    loads,
    mentions,
    names_in,
    stores,
    variable_of,
)
from placefix.torchapi import operations
from placefix.training.accesses import (
    access_of,
    constant_prefix,
    escapes_before,
    may_alias,
    touches,
)
from placefix.training.captures import Capture, Captured, has_fixed_length, run_by
from placefix.training.effects import can_run_any_time, reads_the_clock, run_by_call
from placefix.training.interruptions import is_seen_unfinished
from placefix.training.naming import names_for
from placefix.training.program import Program
from placefix.training.reads import before_conversion, reads, reads_in
from placefix.training.sums import is_use
from placefix.training.tensors import (
    is_forward,
    is_fresh,
    is_on_device,
    is_small,
    may_have_graph,
)
from placefix.training.variables import is_shared, receiving
from placefix.training.work import reach

SIMPLE = (ast.Assign, ast.AugAssign, ast.Expr)
_COLLECT = ("append", "extend", "concatenate", "cat", "vstack")
_CONVERT = ("astype", "copy", "numpy", "tolist")
_MOST_REPEATED = 8  # statements, in the copies that flush points need


@dataclass
class Replay(Capture):
    flush_points: list[ast.stmt] = field(default_factory=list)  # where it must have caught up

    def __post_init__(self) -> None:
        self._bound = {n for n in self.nodes if isinstance(n, ast.Name) and is_store(n)}
        self._mutated = [*filter(None, map(constant_prefix, self._targets()))]
        self._run = run_by(self.program, self.loop)

    def is_needed_by(self, code: ast.AST) -> bool:
        """Whether other code of the loop uses what the statements write, or writes it too."""
        program, nodes = self.program, list(reach(self.program, [code]))
        own = (n for n in self.nodes if isinstance(n, ast.Name) and self._sees_own_store(n))
        carried = {store for name in own for store in reaching(program, name)}
        return (
            not carried.isdisjoint(nodes)
            or any(map(self._sees_own_store, nodes))
            or any(touches(program, nodes, target) for target in self._mutated)
        )

    def capture(self) -> bool:
        """Find what each step must keep; False if the outcome could differ."""
        program = self.program
        others = {s for name in self._bound for s in stores(program, name)} - self._bound
        first = (0, 0) if self.flush_points else start(self.statements[0])
        for store in others & self._run:
            is_reset = any(program.is_within(store, program.parent[p]) for p in self.flush_points)
            if not is_reset and start(store) > first:
                return False
        size = sum(isinstance(node, ast.stmt) for node in self.nodes)
        return (
            size * len(self.flush_points) <= _MOST_REPEATED
            and not any(escapes_before(program, target, self.loop) for target in self._mutated)
            and not any(
                is_seen_unfinished(program, target, self.loop.node)
                for target in (*self._mutated, *self._bound)
            )
            and self.stays_in_its_context()
            and self.can_be_indented()
            and all(map(self._visit, self.statements))
            and bool(self.captured)
        )

    def _targets(self) -> Iterator[ast.expr]:
        """The objects that the statements store into."""
        for node in self.nodes:
            match node:
                case ast.Attribute() | ast.Subscript() if is_store(node):
                    yield node
                case ast.Expr(ast.Call(ast.Attribute(owner) as method)):
                    yield (
                        method
                        if any(isinstance(v, Instance) for v in self.program.values(method))
                        else owner
                    )
                case ast.AugAssign(target) | ast.Expr(ast.Call(target)):
                    yield target

    def _sees_own_store(self, node: ast.AST) -> bool:
        program = self.program
        if not (isinstance(node, ast.Name) and is_use(program, node)):
            return False
        is_item = isinstance(variable_of(program, node).scope, COMPREHENSIONS)
        return not self._bound.isdisjoint((mentions if is_item else reaching)(program, node))

    def _must_be_replayed(self, node: ast.expr) -> bool:
        """Whether it needs a read, or something that the statements themselves write."""
        program, parts = self.program, list(self.program.within(node))
        return (
            bool(program.as_statement(node))
            or any(is_store(part) or self._sees_own_store(part) for part in parts)
            or any(reads_in(program, reach(program, [node])))
            or any(touches(program, parts, target) for target in self._mutated)
        )

    def _visit(self, node: ast.AST) -> bool:
        program = self.program
        if isinstance(node, ast.stmt) and not isinstance(node, (*SIMPLE, ast.If, ast.For)):
            return False
        if isinstance(node, ast.Lambda | ast.NamedExpr | ast.Await):
            return False
        if read := reads(program).get(node):
            return (
                read.form != "object"
                and not any(map(self._sees_own_store, program.within(read.tensor)))
                and (
                    read.form == "number"
                    or is_small(program, read.tensor)
                    or self._is_retained(read.node)
                )
                and self._keep(read.tensor, before_conversion(program, read))
            )
        if isinstance(node, ast.expr):
            is_replayed = self._must_be_replayed(node)
            if is_on_device(program, node):
                is_passed = receiving(program, node) and is_small(program, node)
                return bool(is_passed) and not is_replayed and self._keep(node, node)
            if access_of(node) if is_replayed else self._is_invariant(node):
                return True
            if not is_replayed and isinstance(
                node, ast.Name | ast.Attribute | ast.Subscript | ast.Call
            ):
                return not self._is_mutable(node) and self._keep(node, node)
        parts = program.children[node]
        if isinstance(node, ast.Call):
            used = (n for n in run_by_call(program, node) if isinstance(n, ast.Name))
            outer = (n for n in used if isinstance(variable_of(program, n).scope, ast.Module))
            if not can_run_any_time(program, node) or not all(map(self._is_invariant, outer)):
                return False
            if isinstance(node.func, ast.Attribute):
                parts = [node.func.value, *parts[1:]]
        return all(map(self._visit, parts))

    def _is_retained(self, array: ast.expr) -> bool:
        """Whether the program holds on to each step's array anyway. If not, it may be too large."""
        program, holder = self.program, assigned_to(self.program, array)
        if isinstance(holder, ast.Name):
            uses = (
                n for n in loads(program, holder) if n in self.nodes and start(n) > start(array)
            )
            others = (store for store in stores(program, holder) if store is not holder)
            is_carried = any(
                store in self._bound or start(store) > start(holder) for store in others
            )
            return is_carried or any(map(self._is_retained, uses))
        match program.parent[array]:
            case ast.Attribute() | ast.Subscript() | ast.List() | ast.Tuple() as whole:
                return self._is_retained(whole)
            case ast.Call(function) as call if function is array:
                name = method_of(call)
                is_same = name in _CONVERT or operations.operation(name).keeps_elements
                return is_same and self._is_retained(call)
            case ast.Call() as call:
                return program.called_name(call) in _COLLECT
            case ast.AugAssign():
                return isinstance(array, ast.List) or method_of(array) == "tolist"
        return isinstance(holder, ast.Subscript)

    def _is_invariant(self, node: ast.expr) -> bool:
        """Whether it means the same after the loop as in each step."""
        program = self.program
        match node:
            case ast.Call(_, [sized]) if program.called(node) == "builtins.len":
                return has_fixed_length(program, sized) and self._is_never_rebound(sized)
            case _ if isinstance(node, ast.Constant) or program.name_of(node):
                return True
            case ast.Name() if self._run.isdisjoint(
                set(mentions(program, node)).difference(self.nodes)
            ):
                return self._is_never_rebound(node)
        return self._is_never_rebound(node) and not self._is_mutable(node)

    def _is_never_rebound(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Attribute):
            return not self.may_change(node) and self._is_never_rebound(node.value)
        return isinstance(node, ast.Name) and self._run.isdisjoint(stores(self.program, node))

    def _is_mutable(self, node: ast.expr) -> bool:
        """Whether it is an object that may have changed, or left the device, by the replay."""
        return not isinstance(node, ast.Call) and any(
            isinstance(value, Mapping | Sequence | Instance)
            or (type(value) is Tensor and not value.place)
            for value in self.program.values(node)
        )

    def _keep(self, node: ast.expr, replaced: ast.expr) -> bool:
        """Compute an expression in the step, where the last statement was."""
        program = self.program
        unit = next(s for s in self.statements if program.is_within(node, s))
        is_plain = _runs_once(program, node, unit) or (
            isinstance(node, ast.Name) and is_always_bound(program, node, unit)
        )
        if not is_plain or not self._is_same_at_the_end(node, unit):
            return False
        kept = Captured(node)
        if is_on_device(program, node):
            kept = Captured(node, may_have_graph(program, node), not is_fresh(program, node))
        return self.add(kept, self._name_for(node), replaced)

    def _is_same_at_the_end(self, node: ast.expr, unit: ast.stmt) -> bool:
        """Whether the statements that stay behind, up to the last replayed, leave it as it is."""
        program = self.program
        between = (s for s in program.after(unit) if start(s) < start(self.statements[-1]))
        gap = list(reach(program, [s for s in between if s not in self.statements]))
        parts = list(program.within(node, ast.expr))
        tensors = (p for p in parts if isinstance(p, ast.Name | ast.Attribute))
        return not gap or not (
            any(isinstance(other, ast.Break | ast.Continue) for other in gap)
            or any(may_alias(program, n, part) for n in filter(is_store, gap) for part in parts)
            or any(is_forward(program, p) or reads_the_clock(program, p) for p in parts)
            or any(is_on_device(program, p) and not is_fresh(program, p) for p in tensors)
        )

    def _name_for(self, node: ast.expr) -> str:
        program = self.program
        if isinstance(node, ast.Name) and not self.flush_points and not is_shared(program, node):
            later = (use for use in loads(program, node) if use not in self._run)
            seen = (store for use in later for store in reaching(program, use))
            if node.id not in self.captured and self._run.isdisjoint(seen):
                return node.id
        taken = {*names_in(program, program.scope_of(node)), *self.captured}
        names = names_for(program, node)
        prefixes = ("", "saved_", "step_")
        return fresh_name(taken, *(prefix + name for name in names for prefix in prefixes))


def _runs_once(program: Program, node: ast.expr, unit: ast.stmt) -> bool:
    around = (n for n in program.enclosing(node) if program.is_within(n, unit))
    is_repeated = any(isinstance(n, (ast.For, *COMPREHENSIONS)) for n in around)
    return not is_repeated and not program.is_conditional(node, program.parent[unit])
