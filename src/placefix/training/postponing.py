"""Whether some statements of a step can run after its loop, and what they need kept for that."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from placefix.interpreter.values import Instance, Mapping, Sequence, Tensor
from placefix.semantic.flow import assigned_to, reaching
from placefix.semantic.nodes import method_of, start
from placefix.semantic.scopes import fresh_name, loads, mentions, names_in, stores, variable_of
from placefix.training.accesses import fixed_part, has_an_alias, root_of, touches
from placefix.training.captures import Capture, has_fixed_length, is_namesake, run_by
from placefix.training.effects import inside, is_quiet
from placefix.training.program import Program
from placefix.training.reads import before_conversion, reads, reads_in
from placefix.training.tensors import (
    is_backpropagated,
    is_forward,
    is_fresh,
    is_on_device,
    is_position,
    is_scalar,
    may_have_graph,
    operation,
)
from placefix.training.variables import is_shared
from placefix.training.work import reach

_COLLECT = ("append", "extend", "concatenate", "cat", "vstack")
_RESHAPE = ("flatten", "ravel", "reshape", "squeeze", "view", "astype", "copy", "numpy", "tolist")
SIMPLE = (ast.Assign, ast.AugAssign, ast.Expr)
_MOST_REPEATED_LINES = 8  # of the copies that interruptions need


@dataclass
class Tail(Capture):
    interruptions: list[ast.stmt] = field(default_factory=list)  # where it must have caught up

    def __post_init__(self) -> None:
        self.nodes = {node for statement in self.statements for node in ast.walk(statement)}
        self.bound = {n for n in self.nodes if isinstance(n, ast.Name) and _is_store(n)}
        self.objects = [*filter(None, map(fixed_part, self._changed()))]

    def is_needed_by(self, piece: ast.AST) -> bool:
        program, nodes = self.program, list(reach(self.program, [piece]))
        carried = {store for name in self._late_names() for store in reaching(program, name)}
        return any(
            node in carried or self._sees_a_store(node)
            for node in nodes
            if isinstance(node, ast.Name)
        ) or any(touches(program, nodes, into) for into in self.objects)

    def split(self) -> bool:
        """Fill in the arguments; False if the outcome could differ."""
        program = self.program
        others = {s for name in self.bound for s in stores(program, name)} - self.bound
        last = start(self.statements[0]) if not self.interruptions else (0, 0)
        for store in others & run_by(program, self.loop):
            is_reset = any(program.is_within(store, program.parent[p]) for p in self.interruptions)
            if not is_reset and start(store) > last:
                return False
        return (
            not any(has_an_alias(program, into, self.loop) for into in self.objects)
            and all(map(self._visit, self.statements))
            and len(self.lines()) * len(self.interruptions) <= _MOST_REPEATED_LINES
            and bool(self.arguments)
        )

    def _changed(self) -> Iterator[ast.expr]:
        """The objects that the statements store into."""
        for node in self.nodes:
            match node:
                case ast.Attribute() | ast.Subscript() if _is_store(node):
                    yield node
                case ast.AugAssign(target):
                    yield target
                case ast.Expr(ast.Call(function)):
                    is_method = isinstance(function, ast.Attribute) and Instance not in map(
                        type, self.program.values(function)
                    )
                    yield getattr(function, "value", function) if is_method else function

    def _sees_a_store(self, name: ast.Name) -> bool:
        is_use = not _is_store(name) or isinstance(self.program.parent[name], ast.AugAssign)
        if not is_use or self.bound.isdisjoint(mentions(self.program, name)):
            return False
        is_item = not isinstance(variable_of(self.program, name)[0], ast.stmt | ast.Module)
        return is_item or not self.bound.isdisjoint(reaching(self.program, name))

    def _late_names(self) -> list[ast.Name]:
        return [n for n in self.nodes if isinstance(n, ast.Name) and self._sees_a_store(n)]

    def _is_late(self, node: ast.expr) -> bool:
        """Whether it needs a read, or something that the tail itself writes."""
        program, parts = self.program, list(ast.walk(node))
        return (
            any(map(_is_store, parts))
            or any(self._sees_a_store(n) for n in parts if isinstance(n, ast.Name))
            or any(reads_in(program, reach(program, [node])))
            or any(touches(program, parts, into) for into in self.objects)
        )

    def _visit(self, node: ast.AST) -> bool:
        program = self.program
        if isinstance(node, ast.stmt) and not isinstance(node, (*SIMPLE, ast.If, ast.For)):
            return False
        if isinstance(node, ast.Lambda | ast.NamedExpr | ast.Await) or _prints_itself(
            program, node
        ):
            return False
        if read := reads(program).get(node):
            names = (n for n in ast.walk(read.tensor) if isinstance(n, ast.Name))
            is_early = read.form != "object" and not any(map(self._sees_a_store, names))
            is_early &= (
                read.form == "number" or _is_small(program, read.tensor) or self._keeps(read.node)
            )
            return is_early and self._keep(read.tensor, before_conversion(program, read))
        if isinstance(node, ast.expr):
            is_late = self._is_late(node) or bool(program.as_statement(node))
            if is_on_device(program, node):
                return not is_late and self._is_read_by_callee(node) and self._keep(node, node)
            if root_of(node) if is_late else self._is_steady(node):
                return True
            if not is_late and isinstance(
                node, ast.Name | ast.Attribute | ast.Subscript | ast.Call
            ):
                return not self._may_be_shared(node) and self._keep(node, node)
        if isinstance(node, ast.Call):
            used = (n for n in inside(program, node) if isinstance(n, ast.Name))
            outer = (n for n in used if isinstance(variable_of(program, n)[0], ast.Module))
            if not is_quiet(program, node) or not all(map(self._is_steady, outer)):
                return False
        parts = program.children[node]
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            parts = [node.func.value, *parts[1:]]
        return all(map(self._visit, parts))

    def _is_read_by_callee(self, tensor: ast.expr) -> bool:
        call = next((n for n in self.program.enclosing(tensor) if isinstance(n, ast.Call)), None)
        given = [*call.args, *(option.value for option in call.keywords)] if call else []
        is_passed = bool(call and self.program.callees(call)) and tensor in given
        return is_passed and _is_small(self.program, tensor)

    def _keeps(self, array: ast.expr) -> bool:
        """Whether the program holds on to each step's array anyway. If not, it may be too large."""
        program, holder = self.program, assigned_to(self.program, array)
        if isinstance(holder, ast.Name):
            uses = (use for use in loads(program, holder) if use in self.nodes)
            is_carried = any(start(store) > start(holder) for store in stores(program, holder))
            return is_carried or any(self._keeps(use) for use in uses if start(use) > start(array))
        match program.parent[array]:
            case ast.Attribute() | ast.Subscript() | ast.List() | ast.Tuple() as whole:
                return self._keeps(whole)
            case ast.Call(function) as call if function is array:
                return method_of(call) in _RESHAPE and self._keeps(call)
            case ast.Call() as call:
                return method_of(call) in _COLLECT
            case ast.AugAssign():
                return isinstance(array, ast.List) or method_of(array) == "tolist"
        return isinstance(holder, ast.Subscript)

    def _is_steady(self, node: ast.expr) -> bool:
        """Whether it means the same after the loop as in each step."""
        program, run = self.program, run_by(self.program, self.loop)
        if isinstance(node, ast.Constant) or program.name_of(node):
            return True
        if isinstance(node, ast.Call) and program.called(node) == "builtins.len":
            return has_fixed_length(program, node.args[0]) and self._is_never_rebound(node.args[0])
        if isinstance(node, ast.Attribute):
            is_kept = not self.may_change(node) and not self._may_be_shared(node)
            return is_kept and self._is_never_rebound(node.value)
        if not isinstance(node, ast.Name) or not self._is_never_rebound(node):
            return False
        is_used_elsewhere = not run.isdisjoint(set(mentions(program, node)) - self.nodes)
        return not (is_used_elsewhere and self._may_be_shared(node))

    def _is_never_rebound(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Attribute):
            return not self.may_change(node) and self._is_never_rebound(node.value)
        run = run_by(self.program, self.loop)
        return isinstance(node, ast.Name) and run.isdisjoint(stores(self.program, node))

    def _may_be_shared(self, node: ast.expr) -> bool:
        """Whether it is an object that may have changed, or left the device, by the time."""
        return not isinstance(node, ast.Call) and any(
            isinstance(value, Mapping | Sequence | Instance)
            or (type(value) is Tensor and not value.place)
            for value in self.program.values(node)
        )

    def _keep(self, node: ast.expr, replaced: ast.expr) -> bool:
        """Compute an expression in the step, where the last statement was."""
        program, suffix = self.program, ""
        unit = next(s for s in self.statements if program.is_within(node, s))
        is_plain = isinstance(node, ast.Name) or _runs_once(program, node, unit)
        if not is_plain or "\n" in program.code(node) or not self._can_cross(node, unit):
            return False
        if is_on_device(program, node):
            suffix = ".detach()" * may_have_graph(program, node)
            suffix += ".clone()" * (not is_fresh(program, node))
        code = self.code(node, suffix)
        name = self.name_of(code) or self._new_name(node)
        self.arguments[name], self.renamed[replaced] = code, name
        return True

    def _can_cross(self, node: ast.expr, unit: ast.stmt) -> bool:
        """Whether the statements that stay behind, up to the tail's last, leave it as it is."""
        program = self.program
        between = (s for s in program.after(unit) if start(s) < start(self.statements[-1]))
        gap = list(reach(program, [s for s in between if s not in self.statements]))
        parts = [part for part in ast.walk(node) if isinstance(part, ast.expr)]
        tensors = (p for p in parts if isinstance(p, ast.Name | ast.Attribute))
        return not gap or not (
            any(isinstance(other, ast.Break | ast.Continue) for other in gap)
            or any(is_namesake(other, part) for other in filter(_is_store, gap) for part in parts)
            or any(is_forward(program, p) or program.called(p).startswith("time.") for p in parts)
            or any(is_on_device(program, p) and not is_fresh(program, p) for p in tensors)
        )

    def _new_name(self, node: ast.expr) -> str:
        program = self.program
        if isinstance(node, ast.Name) and not self.interruptions and not is_shared(program, node):
            run = run_by(program, self.loop)
            later = (use for use in loads(program, node) if use not in run)
            if node.id not in self.arguments and run.isdisjoint(_bindings_seen(program, later)):
                return node.id
        taken = {*names_in(program, program.scope_of(node)), *self.arguments}
        wish = self.wishes(node)[0]
        return fresh_name(taken, f"saved_{wish}" if wish in taken else wish)


def _is_store(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


def _is_small(program: Program, tensor: ast.expr) -> bool:
    is_labels = operation(program, tensor)[0] == "argmax" or is_position(program, tensor)
    return is_labels or is_scalar(program, tensor) or is_backpropagated(program, tensor)


def _runs_once(program: Program, node: ast.expr, unit: ast.stmt) -> bool:
    around = (n for n in program.enclosing(node) if program.is_within(n, unit))
    is_repeated = any(isinstance(n, ast.For) or hasattr(n, "generators") for n in around)
    return not is_repeated and not program.is_conditional(node, program.parent[unit])


def _prints_itself(program: Program, node: ast.AST) -> bool:
    """`f"{x=}"`, which a new name would change."""
    return isinstance(node, ast.JoinedStr) and any(m in program.code(node) for m in ("=}", "=:"))


def _bindings_seen(program: Program, uses: Iterable[ast.Name]) -> Iterator[ast.Name]:
    return (store for use in uses for store in reaching(program, use))
