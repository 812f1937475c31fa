"""Collect tensors on the device, and bring them to the host in one transfer."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from placefix.analysis.training.batches import has_uniform_batches
from placefix.analysis.training.collections import (
    Collecting,
    collectings,
    is_left_alone,
    is_only_filled,
)
from placefix.analysis.training.loops import exits
from placefix.analysis.training.program import Program, argument
from placefix.analysis.training.sums import Lifetime, lifetime
from placefix.analysis.training.tensors import operation
from placefix.analysis.training.variables import fresh_name, names_in
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling
from placefix.rules.xla.deferring import detached, leave_on_device, widened

_JOINS = {
    "concatenate": "cat",
    "cat": "cat",
    "concat": "cat",
    "stack": "stack",
    "vstack": "vstack",
    "hstack": "hstack",
}
_TO_HOST = {"list": ".tolist()", "array": ".cpu().numpy()", "tensor": ".cpu()"}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for found in collectings(program):
        draft = Draft(program, spelling, found.item)
        life = lifetime(program, found.into, found.loop)
        life = life if is_only_filled(life) else None
        if found.read and not found.is_spread and found.read.form != "list":
            if life:
                _at_the_joins(draft, found, life)
        elif found.read is None or (found.is_spread and _can_be_joined(program, found)):
            _after_the_loop(draft, found, life)
        if draft.changes:
            yield draft.finding(
                "this waits for the device at every step", "collect tensors, and transfer them once"
            )


def _can_be_joined(program: Program, found: Collecting) -> bool:
    """Pieces that differ past their first dimension fit in a list, but not in one tensor."""
    assert found.read
    name, operands = operation(program, found.read.tensor)
    is_flat = (name in ("flatten", "ravel") and len(operands) == 1) or (
        name in ("view", "reshape") and list(map(ast.unparse, operands[1:])) == ["-1"]
    )
    ranks = {getattr(value, "rank", None) for value in program.values(found.read.tensor)}
    return is_flat or ranks == {1} or has_uniform_batches(program, found.loop)


def _after_the_loop(draft: Draft, found: Collecting, life: Lifetime | None) -> None:
    program, read = draft.program, found.read
    loop = life.region if life else found.loop.node
    if not isinstance(loop, ast.stmt) or any(
        isinstance(e, ast.Return) for e in exits(program, loop)
    ):
        return
    if not life and not is_left_alone(program, found):
        return
    own = program.code(found.into)
    words = re.findall(r"\w+", own)
    name = own if life else fresh_name(names_in(program, program.tree_of(loop)), f"new_{words[-1]}")
    if read:
        suffix = detached(program, read.tensor)
        draft.keep(found.statement, read.tensor, f"{name}.append(", f"{suffix})")
        joined = draft.spell(
            "torch.cat({}){}", name, widened(program, read.tensor) * (read.form == "array")
        )
        joined += _TO_HOST[read.form]
        joined = joined if read.form == "list" or not life else f"list({joined})"
    else:
        leave_on_device(draft, found.item, exact=False)
        joined = draft.spell("torch.stack({}).tolist()", name)
        if not life:
            draft.replace(found.into, name)
    if life:
        draft.insert("after", loop, f"{name} = {joined} if {name} else []")
    else:
        draft.insert("before", loop, f"{name} = []")
        draft.insert("after", loop, f"if {name}:\n    {own}.extend({joined})")


def _at_the_joins(draft: Draft, found: Collecting, life: Lifetime) -> None:
    """`np.concatenate(pieces)` becomes `torch.cat(pieces).cpu().numpy()`, at every use."""
    program, read = draft.program, found.read
    assert read
    joins = [program.parent[use] for use in life.later]
    library = "numpy" if read.form == "array" else "torch"
    for join, use in zip(joins, life.later, strict=True):
        package, _, function = program.called(join).rpartition(".")
        if package != library or function not in _JOINS or not isinstance(join, ast.Call):
            draft.changes.clear()
            return
        axis = argument(join, 1, "axis") or argument(join, 1, "dim")
        given = use.id + (f", dim={program.code(axis)}" if axis else "")
        wide = widened(program, read.tensor) if read.form == "array" else ""
        draft.replace(
            join, draft.spell(f"torch.{_JOINS[function]}({{}})", given) + wide + _TO_HOST[read.form]
        )
    if joins:
        draft.keep(read.node, read.tensor, after=detached(program, read.tensor))
