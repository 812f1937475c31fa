"""Whether code computes the same if some tensors are first copied to the CPU."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field

from placefix.interpreter.values import Constant, Mapping, Plain, Sequence, Tensor
from placefix.semantic.conditions import is_none_test
from placefix.semantic.flow import assigned_value, is_always_bound, reaching
from placefix.semantic.nodes import attribute_name, constant, is_store, keyword, method_of, start
from placefix.semantic.scopes import loads, mentions, parameter_of, variable_of
from placefix.torchapi import operations
from placefix.training.items import clause_of, item_of, source_of_item
from placefix.training.lookups import looked_up
from placefix.training.program import Program
from placefix.training.reads import is_shown
from placefix.training.reports import channel
from placefix.training.slices import is_only_read
from placefix.training.tensors import is_backpropagated, is_forward, is_on_device, operation
from placefix.training.variables import is_shared, passed

_FACTS = ("shape", "dtype", "ndim", "size", "dim", "numel")  # the same on every device
_PARTS = ("data", "T", "values", "indices")
_READS = ("item", "tolist", "numpy", "cpu")
_CONVERSIONS = ("builtins.float", "builtins.int", "builtins.bool")


@dataclass
class HostCopy:
    """Follows copies that are made just before `point`, until each ends in a read."""

    program: Program
    point: ast.stmt
    variables: dict[str, ast.Name] = field(default_factory=dict)  # that must be copied
    reads: set[ast.expr] = field(default_factory=set)  # that no longer touch the device
    computed: set[ast.expr] = field(default_factory=set)  # the operations that move to the CPU
    gradients: list[ast.Attribute] | None = None  # each `weight.grad`, if those are copied too
    followed: set[ast.AST] = field(default_factory=set)  # the tensors that end up on the CPU
    _checked: set[ast.AST] = field(default_factory=set)
    _calls: dict[ast.AST, list[ast.Call]] = field(default_factory=dict)  # by function

    def copy(self, name: ast.Name) -> bool:
        """Have a variable hold a copy from `point` on; False if some use needs the device."""
        if name.id in self.variables:
            return True
        self.variables[name.id] = name
        uses = self._uses_from_here(name)
        return uses is not None and self._is_tensor(uses) and all(map(self.accepts, uses))

    def accepts_all(self, tensors: list[ast.expr]) -> bool:
        """The same as `accepts`, for tensors that may meet one another."""
        self._checked.update(tensors)
        return all(map(self.accepts, tensors))

    def accepts(self, node: ast.expr) -> bool:
        """Whether all that is done with this tensor works on the CPU."""
        if node in self.followed:
            return True
        self.followed.add(node)
        program, parent = self.program, self.program.parent[node]
        if is_none_test(parent):
            return True
        if is_shown(program, node) or _is_condition(parent, node):
            return self._read(node)
        if item := item_of(program, node):
            return self._bind(item)
        match parent:
            case ast.Attribute(_, name) if name in _FACTS:
                return True
            case ast.Attribute() if call := program.call_of(parent):
                if parent.attr in _READS:
                    return self._read(call) and is_only_read(program, call)
                return self._computes(call)
            case ast.Attribute(ast.Name(), "grad", ast.Load()) if self.gradients is not None:
                self.gradients.append(parent)
                return self.accepts(parent)
            case ast.Attribute(_, name):
                return name in _PARTS and not is_store(parent) and self.accepts(parent)
            case ast.Subscript(table, index) if index is node and _is_container(program, table):
                return self._read(node)
            case ast.Subscript(_, index) if is_store(parent) or type(constant(index)) is str:
                return False
            case ast.Subscript() | ast.BinOp() | ast.Compare() | ast.UnaryOp() | ast.BoolOp():
                return self._computes(parent)
            case ast.Tuple() | ast.List() if isinstance(program.parent[parent], ast.Call):
                return self._computes(parent)
            case ast.Assign([target]):
                return self._bind(target)
            case ast.AugAssign(ast.Name() as total):
                return self._is_on_host(total) and self._bind(total)
            case ast.Return() if calls := self._calls.get(program.scope_of(parent)):
                return all(map(self.accepts, calls))
            case ast.Call() as call:
                return self._accepts_argument(node, call)
            case ast.keyword() if isinstance(owner := program.parent[parent], ast.Call):
                return self._accepts_argument(node, owner)
        return False

    def _read(self, node: ast.expr) -> bool:
        self.reads.add(node)
        return True

    def _computes(self, node: ast.expr) -> bool:
        if operation(self.program, node)[0] != "detach":
            self.computed.add(node)
        return self._has_host_operands(node) and self.accepts(node)

    def _accepts_argument(self, node: ast.expr, call: ast.Call) -> bool:
        program = self.program
        if program.called(call) == "builtins.len":
            return True
        if functions := self._functions(call):
            # Its body is followed once, so the arguments of a second call are checked here.
            given = [*call.args, *(option.value for option in call.keywords)]
            is_second = any(self._calls.get(f, [call])[0] is not call for f in functions)
            if is_second and not self._are_on_host(given):
                return False
            for function in functions:
                if call not in self._calls.setdefault(function, []):
                    self._calls[function].append(call)
            # A function may have been followed for another call already.
            results = (r for f in functions for r in program.own(f, ast.Return))
            if any(r.value in self.followed for r in results) and not self.accepts(call):
                return False
            parameters = [self._parameter(function, call, node) for function in functions]
            return all(parameter and self._bind(parameter) for parameter in parameters)
        if program.called(call) in _CONVERSIONS or channel(program, call):
            return self._read(node)
        return self._computes(call)

    def _functions(self, call: ast.Call) -> list[ast.FunctionDef]:
        program = self.program
        found = [] if is_forward(program, call) else program.callees(call)
        return [f for f in found if isinstance(f, ast.FunctionDef)] or looked_up(program, call)

    def _parameter(
        self, function: ast.FunctionDef, call: ast.Call, given: ast.expr
    ) -> ast.arg | None:
        every = self.program.within(function.args, ast.arg)
        return next((p for p in every if passed(self.program, call, p) is given), None)

    def _bind(self, target: ast.expr | ast.arg) -> bool:
        program = self.program
        if isinstance(target, ast.Tuple):
            return all(map(self._bind, target.elts))
        if not isinstance(target, ast.Name | ast.arg):
            return False
        if isinstance(target, ast.arg):
            return all(map(self.accepts, loads(program, target)))
        is_item = isinstance(clause_of(program, target), ast.comprehension)
        uses = [u for u in loads(program, target) if is_item or target in reaching(program, u)]
        return (is_item or not is_shared(program, target)) and all(map(self.accepts, uses))

    def _has_host_operands(self, node: ast.expr) -> bool:
        """Whether it is a plain operation, and all that it takes is on the CPU or can be."""
        if not isinstance(node, ast.Call):
            parts = self.program.children[node]
            return all(self._is_on_host(part) for part in parts if isinstance(part, ast.expr))
        name, operands = operation(self.program, node)
        record = operations.operation(name)
        is_known = name in operations.OPERATIONS or self.program.called(node).startswith("torch.")
        is_plain = not (record.in_place or record.is_random or record.moves or "backward" in name)
        is_placed = keyword(node, "device") or keyword(node, "out")
        return is_known and is_plain and not is_placed and all(map(self._is_on_host, operands))

    def _is_on_host(self, node: ast.expr) -> bool:
        program, values = self.program, self.program.values(node)
        if node in self.followed or node in self._checked or program.name_of(node):
            return True
        self._checked.add(node)
        if values and all(isinstance(value, Plain | Constant) for value in values):
            return True
        match node:
            case ast.Name():
                return self._holds_host_value(node)
            case ast.Attribute(inner, name):
                is_part = name in _PARTS or (name == "grad" and self.gradients is not None)
                return name in _FACTS or (is_part and self._is_on_host(inner))
            case ast.Call() if method_of(node) in (*_FACTS, *_READS) or program.called(node) in (
                *_CONVERSIONS,
                "builtins.len",
                "builtins.range",
            ):
                return True
        return not isinstance(node, ast.Lambda | ast.Starred) and self._has_host_operands(node)

    def _holds_host_value(self, name: ast.Name) -> bool:
        program, bindings = self.program, reaching(self.program, name)
        scope = variable_of(program, name).scope
        if isinstance(program.parent[name], ast.AugAssign):
            bindings = [n for n in mentions(program, name) if is_store(n)]
        sources = [_source(program, store) for store in bindings]
        if scope is program.scope_of(self.point):
            earlier = [s for n, s in zip(bindings, sources, strict=True) if self._is_early(n)]
            if parameter_of(program, name) or not all(isinstance(s, ast.Constant) for s in earlier):
                return not is_store(name) and is_on_device(program, name) and self.copy(name)
        elif parameter := parameter_of(program, name):
            given = [passed(program, call, parameter) for call in self._calls.get(scope, ())]
            return bool(given) and self._are_on_host([*sources, *filter(None, given)])
        elif isinstance(scope, ast.Module):
            return False
        return bool(sources) and self._are_on_host(sources)

    def _are_on_host(self, sources: Iterable[ast.expr | None]) -> bool:
        return all(source is not None and self._is_on_host(source) for source in sources)

    def _is_early(self, node: ast.Name) -> bool:
        return start(node) < start(self.point)

    def _uses_from_here(self, name: ast.Name) -> list[ast.Name] | None:
        """The uses that would see the copy; None if an earlier line would, in a later round."""
        program, point = self.program, self.point
        bindings = reaching(program, name)
        if is_shared(program, name) or not is_always_bound(program, name, point):
            return None
        loops = [n for n in program.enclosing(point) if isinstance(n, ast.For | ast.While)]
        if not all(map(self._is_early, bindings)):
            return None
        if loops and not (bindings and all(program.is_within(n, loops[0]) for n in bindings)):
            return None
        uses = []
        for use in mentions(program, name):
            is_updated = isinstance(program.parent[use], ast.AugAssign) and is_store(use)
            seen = set(reaching(program, use))
            if (is_store(use) and not is_updated) or (bindings and seen.isdisjoint(bindings)):
                continue
            if not self._is_early(use):
                uses.append(use)
            elif any(start(store) > start(use) for store in seen.intersection(bindings)):
                is_fresh_again = is_updated or is_always_bound(
                    program, use, program.statement_of(use)
                )
                if not is_fresh_again or not any(
                    start(s) < start(use) and s in bindings for s in seen
                ):
                    return None
        return None if any(map(is_store, uses)) else uses

    def _is_tensor(self, uses: Iterable[ast.Name], depth: int = 0) -> bool:
        """Whether its uses show that it is one tensor, and no tuple or number."""
        program = self.program
        for use in uses:
            kinds, parent = set(map(type, program.values(use))), program.parent[use]
            if kinds & {Plain, Constant, Sequence, Mapping}:
                return False
            if kinds == {Tensor} or is_backpropagated(program, use):
                return True
            if isinstance(parent, ast.Compare) or attribute_name(parent) in ("data", "grad", "T"):
                return True
            if not isinstance(call := program.call_of(parent) or parent, ast.Call):
                continue
            if use in operation(program, call)[1][:1]:
                return True
            for function in self._functions(call):
                parameter = self._parameter(function, call, use)
                if (
                    parameter
                    and depth < 2
                    and self._is_tensor(loads(program, parameter), depth + 1)
                ):
                    return True
        return False


def _source(program: Program, store: ast.Name) -> ast.expr | None:
    """The expression whose value, or an item of whose value, a variable is given."""
    match parent := program.parent[store]:
        case ast.AugAssign(_, _, value):
            return value
        case ast.Tuple() if whole := assigned_value(program, parent):
            return assigned_value(program, store) or whole
    return assigned_value(program, store) or source_of_item(program, store)


def _is_condition(parent: ast.AST, node: ast.expr) -> bool:
    match parent:
        case ast.If(test) | ast.While(test) | ast.IfExp(test) | ast.Assert(test):
            return test is node
        case ast.comprehension(ifs=tests):
            return node in tests
    return False


def _is_container(program: Program, node: ast.expr) -> bool:
    values = program.values(node)
    return bool(values) and all(
        isinstance(v, Sequence | Mapping | Constant | Plain) for v in values
    )
