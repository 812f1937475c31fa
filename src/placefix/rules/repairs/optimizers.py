"""Moves a model before its optimizer is built, where the program does so only afterwards."""

from __future__ import annotations

import ast

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.objects import Weights
from placefix.interpreter.observations import LateMove
from placefix.interpreter.proofs import is_within
from placefix.interpreter.reach import name_of
from placefix.model.changes import Change, DeleteStatement, InsertStatement
from placefix.placement.facts import PlacementFacts
from placefix.placement.fallbacks import picks_a_gpu_later
from placefix.placement.habits import is_bare_move
from placefix.rules.repairs.models import insert_move
from placefix.semantic.conditions import may_leave
from placefix.semantic.definitions import is_changed_by, names_read, receivers_in
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import attribute_name, receiver_of, same_code, start
from placefix.torchapi.layers import LIST_TENSORS

_LEAVE_IT_IN_PLACE = LIST_TENSORS | {"load_state_dict", "state_dict", "train", "eval"}


def move_before_optimizer(facts: PlacementFacts, late: LateMove) -> list[Change] | None:
    holders = (one for one in reversed(late.optimizer.built_in) if name_of(late.model, one))
    built = next(holders, None)
    if built is None or _needs_the_host_meanwhile(late, built) or picks_a_gpu_later(built):
        return None
    if built.context not in late.snapshot.context.stack() and _builds_others(facts, late):
        return None
    if hoisted := _hoisted(late, built):
        return hoisted
    change = insert_move(built, late.model, late.place)
    return [change] if change else None


def _builds_others(facts: PlacementFacts, late: LateMove) -> bool:
    """Whether the same line also builds a model that is never moved."""
    site = late.model.call_site
    built = (one for one in facts.origins_at(site.node) if isinstance(one, Weights)) if site else ()
    return any(one.context.caller and not one.usage.is_moved for one in built)


def _hoisted(late: LateMove, built: Snapshot) -> list[Change] | None:
    """The program's own move, with the `if use_cuda:` around it."""
    there, statement = late.snapshot, late.snapshot.statement
    is_plain = isinstance(statement, ast.Expr | ast.Assign) and is_bare_move(late.call)
    if built.context is not there.context or not is_plain:
        return None
    syntax, file = there.context.module.source.model, there.file
    whole, code = statement, file.code(statement)
    needed: list[ast.expr] = [late.call]
    if not is_within(built.branch, there.branch):
        guard = syntax.parent[statement]
        if not isinstance(guard, ast.If) or statement not in guard.body:
            return None
        whole, code = guard, f"if {file.code(guard.test)}:\n    {code}"
        needed.append(guard.test)
    rest = syntax.rest_of(syntax.scope_of(statement), built.statement)
    passed = [built.statement, *(one for one in rest if start(one) < start(whole))]
    names = (name for one in needed for name in names_read(one))
    if any(built.variables.get(name) is not there.variables.get(name) for name in names):
        return None
    if any(is_changed_by(passed, one) for one in needed) or may_leave(syntax, passed):
        return None
    inserted = InsertStatement(file, built.statement, "before", code)
    if whole not in syntax.after(built.statement) or _may_need_it_again(syntax, late, passed):
        return [inserted]  # a second move does no harm
    is_all = isinstance(whole, ast.If) and whole.body == [statement] and not whole.orelse
    return [inserted, DeleteStatement(file, whole if is_all else statement)]


def _may_need_it_again(syntax: SemanticModel, late: LateMove, block: list[ast.stmt]) -> bool:
    """Whether the model may get host tensors before its own move: by a patch, or in this block."""
    if any(one.history.is_patched for one in late.model.family()):
        return True
    model = receiver_of(late.call, "to", "cuda") or late.call
    code = (one for statement in block for one in syntax.within(statement, ast.expr))
    uses = (one for one in code if same_code(one, model))
    return any(attribute_name(syntax.parent[use]) not in _LEAVE_IT_IN_PLACE for use in uses)


def _needs_the_host_meanwhile(late: LateMove, built: Snapshot) -> bool:
    histories = [member.history for member in late.model.family()]
    optimizers = {at.statement for one in histories for o in one.optimizers for at in o.built_in}
    reads = (at for one in histories for at in one.read_at if at.statement not in optimizers)
    reads = (at for at in reads if not receivers_in(at.statement, "numel"))  # which only count
    copies = [*(at.time for at in reads), *(at for one in histories for at in one.copied_at)]
    is_copied = any(built.time < at < late.snapshot.time for at in copies)
    return is_copied or not late.was_idle or any(one.draws_on_host for one in histories)
