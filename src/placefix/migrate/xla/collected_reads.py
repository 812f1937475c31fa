"""Collect tensors on the device, and bring them to the host in one transfer."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import WAITS, kept, leave_on_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument
from placefix.semantic.scopes import claim_name, is_receiver
from placefix.training.accesses import access_of, flush_points
from placefix.training.collections import (
    Collecting,
    can_be_concatenated,
    collectings,
    local_list,
    receiver_in,
)
from placefix.training.interruptions import is_seen_unfinished
from placefix.training.loops import step_loops
from placefix.training.naming import words_in
from placefix.training.program import Program
from placefix.training.reads import Read, reads
from placefix.training.sums import Accumulator
from placefix.training.uses import uses_of_value

NAME = "collected-reads"
CONSEQUENCE = Consequence.SLOW

_HELP = "collect tensors, and transfer them once"
_JOINS = {"concatenate": "cat", "concat": "cat"}
_JOINS |= {name: name for name in ("cat", "stack", "vstack", "hstack")}
_TO_HOST = {"list": ".tolist()", "array": ".cpu().numpy()", "tensor": ".cpu()"}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for found in collectings(program):
        draft, local, read = (
            Draft(program, spelling, found.item),
            local_list(program, found),
            found.read,
        )
        if read is None or (found.is_spread and can_be_concatenated(program, read, found.loop)):
            if local:
                _in_place(draft, found, local)
            elif not is_seen_unfinished(program, found.into, found.loop.node):
                _beside(draft, found)
        elif local and not found.is_spread and read.form != "list":
            _at_the_joins(draft, read, local.later)
        if draft.changes:
            yield draft.finding(WAITS, _HELP)
    for loop in step_loops(program):
        if isinstance(loop.node, ast.ListComp) and loop.is_wrapped:
            read = reads(program).get(loop.node.elt)
            if read and read.form in ("array", "tensor"):
                draft = Draft(program, spelling, read.node)
                _at_the_joins(draft, read, uses_of_value(program, loop.node) or ())
                if draft.changes:
                    yield draft.finding(WAITS, _HELP)


def _collect(draft: Draft, found: Collecting, name: str) -> None:
    """Have the loop append tensors to `name`."""
    program, read = draft.program, found.read
    if read:
        suffix = kept(program, read.tensor)
        draft.keep(found.statement, read.tensor, f"{name}.append(", f"{suffix})")
        return
    leave_on_device(draft, found.item, exact=False)


def _values(draft: Draft, found: Collecting, name: str) -> str:
    """Code that reads all that was appended to `name`."""
    if found.read is None:
        return draft.spell("torch.stack({}).tolist()", name, near=found.loop.node)
    joined = draft.spell("torch.cat({})", name, near=found.loop.node)
    return joined + _TO_HOST[found.read.form]


def _in_place(draft: Draft, found: Collecting, local: Accumulator) -> None:
    name = local.first.id
    _collect(draft, found, name)
    values = _values(draft, found, name)
    values = f"list({values})" if found.read and found.read.form != "list" else values
    draft.insert("after", local.region, f"{name} = {values} if {name} else []")


def _beside(draft: Draft, found: Collecting) -> None:
    """Collect in a new list, and add that to the program's own wherever it is needed."""
    program, loop, access = draft.program, found.loop.node, access_of(found.into)
    points = flush_points(program, found.statement, found.into, found.loop)
    if points is None or not access or not isinstance(loop, ast.stmt):
        return
    own = program.code(found.into)
    words = words_in(program, found.into)
    names = (f"{adjective}_{word}" for adjective in ("new", "pending") for word in words)
    filled = name = claim_name(program, program.tree_of(loop), *names)
    is_in_method = is_receiver(program, access.root) and not program.is_within(
        found.statement, loop
    )
    if is_in_method and (owner := receiver_in(program, found.statement, found.loop)):
        filled, name = f"{access.root.id}.{name}", f"{owner.id}.{name}"
        own = owner.id + own.removeprefix(access.root.id)
    _collect(draft, found, filled)
    if found.read is None:
        draft.replace(found.into, filled)
    flush = f"if {name}:\n    {own}.extend({_values(draft, found, name)})"
    draft.insert("before", loop, f"{name} = []")
    for point in points:
        draft.insert("before", point, f"{flush}\n    {name}.clear()")
    draft.insert("after", loop, flush)


def _at_the_joins(draft: Draft, read: Read, uses: Sequence[ast.expr]) -> None:
    """`np.concatenate(pieces)` becomes `torch.cat(pieces).cpu().numpy()`, at every use."""
    program, library = draft.program, "numpy" if read.form == "array" else "torch"
    for use in uses:
        join = program.parent[use]
        package, _, function = program.called(join).rpartition(".")
        if (package, function) == ("builtins", "len"):
            continue
        if package != library or function not in _JOINS or not isinstance(join, ast.Call):
            draft.changes.clear()
            return
        axis = argument(join, 1, "axis") or argument(join, 1, "dim")
        end = f", dim={program.code(axis)})" if axis else ")"
        draft.keep(join, use, draft.spell("torch.{}(", _JOINS[function]), end + _TO_HOST[read.form])
    if draft.changes:
        draft.keep(read.node, read.tensor, after=kept(program, read.tensor))
