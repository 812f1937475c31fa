"""A device is not settled above the lines that pick a GPU, or deal with a machine without one."""

from __future__ import annotations

import ast

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.places import Accelerator, Root
from placefix.semantic.conditions import may_leave
from placefix.semantic.definitions import is_changed_by
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import constant, parse_expression, start


def later_fallbacks(snapshot: Snapshot) -> list[ast.stmt]:
    """The lines below such as `args.cuda = args.cuda and torch.cuda.is_available()`."""
    model, checks = snapshot.context.module.source.model, _later_checks(snapshot)
    corrections = [one for check in checks for one in _corrections_in(model, check)]
    if snapshot.branch and snapshot.statement in model:  # which may be the one for the CPU
        corrections += filter(_turns_off, model.after(snapshot.statement))
    return corrections


def is_unsettled(code: str, fallbacks: list[ast.stmt]) -> bool:
    device = parse_expression(code) if fallbacks else None
    return device is not None and is_changed_by(fallbacks, device)


def is_checked_later(root: Root, snapshot: Snapshot) -> bool:
    """In any function, such as a `setup` that corrects what `__init__` was given."""
    return isinstance(root, Accelerator) and (root.checked_at or 0) > snapshot.time


def picks_a_gpu_later(snapshot: Snapshot) -> bool:
    """Above a `torch.cuda.set_device(rank)`, "cuda" means another GPU than below it."""
    model, here = snapshot.context.module.source.model, snapshot.statement
    calls = model.attributes("set_device")
    rest = model.rest_of(model.scope_of(here), here) if calls and here in model else []
    return any(model.is_within(call, statement) for call in calls for statement in rest)


def leaves_later(snapshot: Snapshot) -> bool:
    """Whether an `if not torch.cuda.is_available(): return` is still to come."""
    forks = (check for check in _later_checks(snapshot) if isinstance(check, ast.If))
    return may_leave(snapshot.context.module.source.model, forks)


def _later_checks(snapshot: Snapshot) -> list[ast.stmt]:
    model, here = snapshot.context.module.source.model, snapshot.statement
    later = (check for check in snapshot.run.gpu_checks if start(check) > start(here))
    own = (check for check in later if check in model and here in model)
    return [check for check in own if model.scope_of(check) is model.scope_of(here)]


def _corrections_in(model: SemanticModel, check: ast.stmt) -> list[ast.stmt]:
    """Not a choice that is simply made anew."""
    if isinstance(check, ast.Assign):
        return [check] * is_changed_by([check], check.value)
    every = model.within(check, ast.stmt) if isinstance(check, ast.If) else ()
    return [one for one in every if isinstance(one, ast.Assign | ast.AnnAssign)]


def _turns_off(statement: ast.stmt) -> bool:
    """`use_cuda = False`, `device = "cpu"` or `device = torch.device("cpu")`."""
    match statement:
        case ast.Assign(_, ast.Call(_, [value]) | value):
            return constant(value) is False or constant(value) == "cpu"
    return False
