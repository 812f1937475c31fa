"""Where a program asks for a fused optimizer, and the code that exists only for that."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.semantic.flow import assigned_to, assigned_value
from placefix.semantic.nodes import constant, keyword
from placefix.semantic.scopes import loads, parameter_of, stores
from placefix.training.cuda_code import library_calls, only_shows
from placefix.training.program import Program
from placefix.training.scripts import scripts_with
from placefix.training.variables import is_shared
from placefix.training.work import is_optimizer

_TAKE_OPTIONS = ("torch.optim.", "builtins.dict", "functools.partial")
_QUERIES = ("builtins.", "inspect.", "torch.cuda.", "torch_xla.")


def fused_requests(program: Program) -> Iterator[ast.expr]:
    """The `x` of each `fused=x`, `{"fused": x}` and `options["fused"] = x`, unless it is off."""
    found: list[ast.expr | None] = []
    for call in program.every(ast.Call):
        name, option = program.called(call), keyword(call, "fused")
        if option and (name.startswith(_TAKE_OPTIONS) or not (name or program.callees(call))):
            found.append(option.value)
    for key in (node for node in program.every(ast.Constant) if node.value == "fused"):
        match holder := program.parent[key]:
            case ast.Dict(keys, values) if key in keys:
                value = values[keys.index(key)]
                found += [value] if _is_boolean(program, value) else []
            case ast.Subscript() if stored := assigned_value(program, holder):
                found += [stored] if _is_boolean(program, stored) else []
    return (v for v in found if v and not (isinstance(v, ast.Constant) and not v.value))


def _is_boolean(program: Program, value: ast.expr) -> bool:
    """A dictionary may have the key for another reason, such as fused features."""
    names = stores(program, value) if isinstance(value, ast.Name) else []
    sources = [assigned_value(program, name) for name in names] or [value]
    return all(constant(s) is True or isinstance(s, ast.Compare | ast.BoolOp) for s in sources)


def sole_options(program: Program, request: ast.expr) -> ast.expr | None:
    """`dict(fused=True) if x else dict()`, or the first part alone: options that hold no other."""
    holder = program.parent[request]
    holder = program.parent[holder] if isinstance(holder, ast.keyword) else holder
    if not isinstance(holder, ast.expr) or _size(program, holder) != 1:
        return None
    choice = program.parent[holder]
    if isinstance(choice, ast.IfExp):
        other = choice.orelse if holder is choice.body else choice.body
        return choice if _size(program, other) == 0 else None
    return holder


def is_sole_update(call: ast.AST) -> bool:
    """Whether it is `options.update(fused=x)`."""
    match call:
        case ast.Call(ast.Attribute(_, "update"), [], [_]):
            return True
    return False


def _size(program: Program, node: ast.expr) -> int | None:
    match node:
        case ast.Dict(keys):
            return len(keys)
        case ast.Call(_, [], options) if program.called(node) == "builtins.dict":
            return len(options)
    return None


def spreads_of(program: Program, options: ast.expr) -> list[ast.keyword] | None:
    """Each `**options`, if nothing else uses the value."""
    name = assigned_to(program, options)
    if isinstance(name, ast.Name) and (stores(program, name) != [name] or is_shared(program, name)):
        return None
    uses = loads(program, name) if isinstance(name, ast.Name) else [options]
    users = [program.parent[use] for use in uses]
    spreads = [user for user in users if isinstance(user, ast.keyword) and not user.arg]
    return spreads if len(spreads) == len(users) else None


@dataclass(frozen=True)
class SpentFlag:
    """`use_fused = ...`, once nothing is decided by it."""

    assignment: ast.Assign
    is_shown: bool  # a message still tells its value


def spent_flags(program: Program, removed: list[ast.AST]) -> Iterator[SpentFlag]:
    """The variables that only the removed code tests, and those that only they are made from."""
    gone = list(removed)
    for root in gone:
        for name in program.within(root, ast.Name):
            match [program.parent[store] for store in stores(program, name)]:
                case [ast.Assign([_], value) as assignment] if value not in gone:
                    is_pure = all(c.startswith(_QUERIES) for c in library_calls(program, value))
                    if parameter_of(program, name) or is_shared(program, name) or not is_pure:
                        continue
                    left = [
                        program.statement_of(use)
                        for use in loads(program, name)
                        if not any(program.is_within(use, part) for part in gone)
                    ]
                    is_shown = root in removed and all(only_shows(program, s) for s in left)
                    if not left or (is_shown and _is_boolean(program, value)):
                        gone.append(value)
                        yield SpentFlag(assignment, bool(left))


def restored_states(program: Program, request: ast.expr) -> Iterator[ast.expr]:
    """The states that the same scripts load into optimizers, which carry their options along."""
    files = scripts_with(program, [request])
    for call, receiver in program.method_calls("load_state_dict"):
        if program.file_of(call) in files and is_optimizer(program, receiver):
            for state in call.args[:1]:
                inside = (n for f in program.callees(state) for n in program.within(f, ast.keyword))
                if all(option.arg != "fused" for option in inside):  # or it is cleared already
                    yield state
