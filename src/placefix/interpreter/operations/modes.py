"""Modes: the branches of which one run of a program takes some, such as training and exporting.

A model that only one mode moves may well be on the host in another.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable

from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Arrival, Instance, Model
from placefix.interpreter.origins import origins_of
from placefix.interpreter.places import Place
from placefix.interpreter.values import Branch
from placefix.semantic.nodes import structure


def place_here(frame: Frame, owner: Instance) -> Place:
    """Unknown for a model that this path may come to without any of its moves."""
    arrivals = owner.history.arrivals if isinstance(owner, Model) else ()
    is_in_doubt = arrivals and all(
        _are_apart(frame, one.branch) or _may_be_skipped(frame, one, arrivals) for one in arrivals
    )
    return () if is_in_doubt else owner.place


def is_moved_only_elsewhere(frame: Frame, model: Model) -> bool:
    return all(_are_apart(frame, one.branch) for one in model.history.arrivals)


def _may_be_skipped(frame: Frame, move: Arrival, every: tuple[Arrival, ...]) -> bool:
    """Whether it is in one mode, and this point is in another or past the end of that one."""
    modes, built = frame.state.modes, origins_of(every[0].home)[0].snapshot.branch
    passed = {block for one in every for block in one.branch}
    is_in_another = any(block in modes and block not in move.branch for block in frame.branch)
    return any(
        (is_in_another or modes[block].is_last) and modes[block].otherwise not in passed
        for block in move.branch
        if block in modes and block not in frame.branch and block not in built
    )


def _are_apart(frame: Frame, other: Branch) -> bool:
    """Whether no path leads through that branch to here."""
    if fork_between(frame, frame.branch, other):
        return True
    parting = next(
        (pair for pair in zip(frame.branch, other, strict=False) if len({*pair}) > 1), ()
    )
    match [_case_of(frame.state.forks.get(block), block) for block in parting]:
        case [(subject, one), (same, another)]:
            return subject == same and one != another
    return False


def _case_of(fork: ast.If | None, block: int) -> tuple[Hashable, str] | None:
    """What an `if args.action == "train":` asks about, and the answer that leads into `block`."""
    match fork:
        case ast.If(ast.Compare(subject, [ast.Eq()], [ast.Constant(str(answer))]), body):
            return (structure(subject), answer) if block == id(body) else None
    return None


def fork_between(frame: Frame, one: Branch, other: Branch) -> ast.If | None:
    """The `if` at which two branches part, so that no path has both."""
    for block, rival in zip(one, other, strict=False):
        if block != rival:
            fork = frame.state.forks.get(block)
            return fork if fork is frame.state.forks.get(rival) else None
    return None
