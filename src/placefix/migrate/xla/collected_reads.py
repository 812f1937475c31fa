"""Collect tensors on the device, and bring them to the host in one transfer."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import kept, leave_on_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import argument
from placefix.semantic.scopes import claim_name
from placefix.training.accesses import interruptions, root_of
from placefix.training.batches import has_uniform_batches
from placefix.training.collections import (
    Collecting,
    collectings,
    holder,
    life_as_a_fresh_list,
)
from placefix.training.loops import step_loops
from placefix.training.program import Program
from placefix.training.reads import Read, reads
from placefix.training.sums import Lifetime
from placefix.training.tensors import operation
from placefix.training.uses import uses_of

NAME = "collected-reads"
CONSEQUENCE = Consequence.SLOW

_MESSAGE = "this waits for the device at every step"
_HELP = "collect tensors, and transfer them once"
_JOINS = {"concatenate": "cat", "concat": "cat"}
_JOINS |= {name: name for name in ("cat", "stack", "vstack", "hstack")}
_TO_HOST = {"list": ".tolist()", "array": ".cpu().numpy()", "tensor": ".cpu()"}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for found in collectings(program):
        draft, life = Draft(program, spelling, found.item), life_as_a_fresh_list(program, found)
        if found.read is None or (found.is_spread and _can_be_joined(program, found, found.read)):
            if life:
                _in_place(draft, found, life)
            else:
                _beside(draft, found)
        elif life and not found.is_spread and found.read.form != "list":
            _at_the_joins(draft, found.read, life.later)
        if draft.changes:
            yield draft.finding(_MESSAGE, _HELP)
    for loop in step_loops(program):
        if not (isinstance(loop.node, ast.ListComp) and loop.is_wrapped):
            continue
        read, target = reads(program).get(loop.node.elt), assigned_to(program, loop.node)
        uses = uses_of(program, target) if isinstance(target, ast.Name) else [loop.node]
        if read and read.form in ("array", "tensor") and uses:
            draft = Draft(program, spelling, read.node)
            _at_the_joins(draft, read, uses)
            if draft.changes:
                yield draft.finding(_MESSAGE, _HELP)


def _can_be_joined(program: Program, found: Collecting, read: Read) -> bool:
    """Pieces that differ past their first dimension fit in a list, but not in one tensor."""
    name, operands = operation(program, read.tensor)
    is_flat = (name in ("flatten", "ravel") and len(operands) == 1) or (
        name in ("view", "reshape") and list(map(ast.unparse, operands[1:])) == ["-1"]
    )
    ranks = {getattr(value, "rank", None) for value in program.values(read.tensor)}
    return is_flat or ranks == {1} or has_uniform_batches(program, found.loop)


def _collect(draft: Draft, found: Collecting, name: str) -> None:
    """Have the loop append tensors to `name`."""
    program, read = draft.program, found.read
    if read:
        suffix = kept(program, read.tensor)
        draft.keep(found.statement, read.tensor, f"{name}.append(", f"{suffix})")
        return
    leave_on_device(draft, found.item, exact=False)
    if name != program.code(found.into):
        draft.replace(found.into, name)


def _values(draft: Draft, found: Collecting, name: str) -> str:
    """Code that reads all that was appended to `name`."""
    if found.read is None:
        return draft.spell("torch.stack({}).tolist()", name, near=found.loop.node)
    joined = draft.spell("torch.cat({})", name, near=found.loop.node)
    return joined + _TO_HOST[found.read.form]


def _in_place(draft: Draft, found: Collecting, life: Lifetime) -> None:
    name = life.first.id
    _collect(draft, found, name)
    values = _values(draft, found, name)
    values = f"list({values})" if found.read and found.read.form != "list" else values
    draft.insert("after", life.region, f"{name} = {values} if {name} else []")


def _beside(draft: Draft, found: Collecting) -> None:
    """Collect in a new list, and add that to the program's own wherever it is needed."""
    program, loop = draft.program, found.loop.node
    places = interruptions(program, found.statement, found.into, found.loop)
    if places is None or not isinstance(loop, ast.stmt):
        return
    own = program.code(found.into)
    word = re.findall(r"\w+", own)[-1]
    name = claim_name(program, program.tree_of(loop), f"new_{word}")
    filled, is_own = name, getattr(root_of(found.into), "id", "") == "self"
    if is_own and not program.is_within(found.statement, loop):  # in a method that the loop calls
        owner = holder(program, found.statement, found.loop)
        filled, name, own = f"self.{name}", f"{owner}.{name}", f"{owner}{own.removeprefix('self')}"
    _collect(draft, found, filled)
    flush = f"if {name}:\n    {own}.extend({_values(draft, found, name)})"
    draft.insert("before", loop, f"{name} = []")
    for place in places:
        draft.insert("before", place, f"{flush}\n    {name}.clear()")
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
