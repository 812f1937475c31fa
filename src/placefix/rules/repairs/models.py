"""Moves modules, and makes sure that a module's own `.to()` finds its layers."""

from __future__ import annotations

import ast

from placefix.interpreter.anchors import anchors_for, is_always_valid, local_names
from placefix.interpreter.causes import Mismatch, is_being_built
from placefix.interpreter.contents import leaves
from placefix.interpreter.facts import Facts, LateMove, Meeting
from placefix.interpreter.frames import Snapshot
from placefix.interpreter.library.families import family
from placefix.interpreter.places import Origin, Place
from placefix.interpreter.proofs import is_within
from placefix.interpreter.values import NONE, Choice, Instance, Mapping
from placefix.model.changes import Append, Change, DeleteStatement, InsertStatement, Replace, Wrap
from placefix.rules.repairs.spelling import spell
from placefix.rules.repairs.syntax import contains


def move_model(facts: Facts, mismatch: Mismatch) -> list[Change] | None:
    meeting, module = mismatch.meeting, mismatch.meeting.module
    if module is None or module.call_site is None or _also_runs_on_host(meeting, module):
        return None
    call_site = module.call_site
    while call_site.returned_by is not None:
        call_site = call_site.returned_by
    is_patched = any(member.is_patched for member in family(module))  # which would undo the move
    if (
        call_site.snapshot is not None
        and not is_patched
        and contains(call_site.snapshot.statement, call_site.node)
    ):
        is_own_line = call_site is not module.call_site or _suits_every_call(
            facts, mismatch.culprit
        )
        for anchor in anchors_for(call_site.snapshot, meeting.place) if is_own_line else ():
            if call_site is not module.call_site or is_always_valid(
                facts, mismatch.culprit, anchor
            ):
                return [Append(call_site.snapshot.file, call_site.node, anchor.move)]
    optimizers = [o.call_site.snapshot for m in family(module) for o in m.optimizers if o.call_site]
    at_use = None if meeting.snapshot.frame.is_in_model else meeting.snapshot
    for snapshot in (*optimizers, meeting.holder, at_use):
        if snapshot is not None and (change := _insert_move(snapshot, module, meeting.place)):
            return [change]
    return None


def _also_runs_on_host(meeting: Meeting, module: Instance) -> bool:
    """Whether it works on host inputs in a call other than the one that fails."""
    failing = [frame for frame in meeting.snapshot.frame.stack() if frame.receiver is module]
    runs = (frame for member in family(module) for frame in member.host_runs)
    # A trial run in `__init__`, to find a layer's size, is over before the move.
    return any(
        (not failing or failing[-1] not in frame.stack())
        and not any(
            caller.receiver is module and is_being_built(caller) for caller in frame.stack()
        )
        for frame in runs
    )


def _suits_every_call(facts: Facts, origin: Origin) -> bool:
    return not any(twin.partners for twin in facts.contexts_of(origin) if twin is not origin)


def _insert_move(snapshot: Snapshot, module: Instance, place: Place) -> Change | None:
    """Move the module by name, ahead of the loops around this point if it can be named there."""
    visible = {**(snapshot.globals or {}), **snapshot.variables}
    for holder, owner in snapshot.variables.items():
        if type(owner) is Instance and owner is snapshot.frame.receiver:
            visible |= {f"{holder}.{k}": v for k, v in owner.attributes.items() if k.isidentifier()}
    name = next((name for name, value in visible.items() if value is module), None)
    anchor = next(iter(anchors_for(snapshot, place)), None)
    if name is None or anchor is None:
        return None
    needed = {
        name.partition(".")[0],
        *(n.id for n in ast.walk(ast.parse(anchor.code)) if type(n) is ast.Name),
    }
    home = snapshot.frame.function.node if snapshot.frame.function else snapshot.frame.module.tree
    loops = (
        node
        for node in ast.walk(home)
        if isinstance(node, ast.For | ast.While) and contains(node, snapshot.statement)
    )
    neighbour = next((loop for loop in loops if not needed & local_names(loop)), snapshot.statement)
    return InsertStatement(snapshot.file, neighbour, "before", name + anchor.move)


def move_before_optimizer(late: LateMove) -> list[Change] | None:
    built = late.optimizer.call_site.snapshot if late.optimizer.call_site else None
    snapshot, statement = late.snapshot, late.snapshot.statement
    if built is None:
        return None
    names = {node.id for node in ast.walk(late.call) if type(node) is ast.Name}
    is_available = built.frame is snapshot.frame and all(
        built.variables.get(name) is snapshot.variables.get(name) for name in names
    )
    if not is_available or not isinstance(statement, ast.Expr | ast.Assign):
        change = _insert_move(built, late.module, late.place) if late.was_idle else None
        return [change] if change else None
    moved: ast.stmt = statement
    code = snapshot.file.code(statement)
    if not is_within(built.block, snapshot.block):
        # The `if use_cuda:` around it goes up too.
        home = (
            snapshot.frame.function.node if snapshot.frame.function else snapshot.frame.module.tree
        )
        guards = (n for n in ast.walk(home) if type(n) is ast.If and statement in n.body)
        guard = next(guards, None)
        tested = {n.id for n in ast.walk(guard.test) if type(n) is ast.Name} if guard else set()
        if guard is None or any(
            built.variables.get(n) is not snapshot.variables.get(n) for n in tested
        ):
            return None
        moved = guard if guard.body == [statement] and not guard.orelse else statement
        code = f"if {snapshot.file.code(guard.test)}:\n    {code}"
    return [
        InsertStatement(snapshot.file, built.statement, "before", code),
        DeleteStatement(snapshot.file, moved),
    ]


def register_layers(holder: Origin) -> list[Change] | None:
    assert holder.owner is not None and holder.name is not None
    layers, node = holder.owner.attributes.get(holder.name, NONE), holder.node
    is_flat = all(type(leaf) is Instance and leaf.is_module for leaf in leaves(layers))
    is_dict = type(layers) is Mapping
    has_other_keys = type(layers) is Mapping and any(type(key) is not str for key in layers.items)
    inner = (
        layers.items.values() if type(layers) is Mapping else getattr(layers, "items", None) or ()
    )
    is_nested = any(
        type(item) not in (Instance, Choice)
        for item in (*inner, getattr(layers, "rest", None))
        if item
    )
    if not is_flat or is_nested or has_other_keys:
        return None
    kind = "torch.nn.ModuleDict" if is_dict else "torch.nn.ModuleList"
    container, imports = spell(holder.snapshot.frame.module, kind)
    if holder.snapshot.file.code(node) in ("[]", "{}", "list()", "dict()"):
        return [Replace(holder.snapshot.file, node, f"{container}()"), *imports]
    return [Wrap(holder.snapshot.file, node, f"{container}(", ")"), *imports]
