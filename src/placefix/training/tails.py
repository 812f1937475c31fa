"""Tails: the host's bookkeeping in a step, which a second loop can do after one transfer."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.nodes import in_order, start
from placefix.training.accesses import pieces
from placefix.training.captures import run_by
from placefix.training.loops import (
    StepLoop,
    exits,
    is_in_every_step,
    is_periodic,
    loops_running,
    step_loops,
)
from placefix.training.postponing import SIMPLE, Tail
from placefix.training.program import Program
from placefix.training.syncs import has_reads


def tails(program: Program) -> Iterator[Tail]:
    for loop in step_loops(program):
        found: list[Tail] = []
        for seed in _seeds(program, loop) if _runs_to_its_end(program, loop) else ():
            if any(program.is_within(seed, s) for tail in found for s in tail.statements):
                continue
            around = (n for n in program.enclosing(seed) if n in run_by(program, loop))
            units = (seed, *(n for n in around if isinstance(n, ast.If)))
            if tail := next(filter(None, (_grown(program, loop, [u]) for u in units)), None):
                both = [*found[-1].statements, *tail.statements] if found else []
                if both and (merged := _grown(program, loop, both)):
                    found[-1] = merged
                else:
                    found.append(tail)
        yield from found[:1]  # the others may overlap it


def _runs_to_its_end(program: Program, loop: StepLoop) -> bool:
    """Whether what follows the loop follows each run of it, and is not itself in every step."""
    node = loop.node
    leaves = any(isinstance(early, ast.Return) for early in exits(program, node))
    yields = any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in ast.walk(node))
    is_micro = is_in_every_step(program, loop)
    return bool(loop.body) and not (leaves or yields or is_micro or getattr(node, "orelse", None))


def _seeds(program: Program, loop: StepLoop) -> Iterator[ast.stmt]:
    for node in in_order(loop.node):
        if isinstance(node, SIMPLE) and loop in loops_running(program, node):
            around = (n for n in program.enclosing(node) if n in run_by(program, loop))
            if not any(map(is_periodic, around)) and has_reads(program, [node]):
                yield node


def _grown(program: Program, loop: StepLoop, statements: list[ast.stmt]) -> Tail | None:
    """Take in every statement that needs what these write, or give up."""
    block = program.block_of(statements[0])
    while all(statement in block for statement in statements):
        tail, needy = Tail(program, loop, sorted(set(statements), key=start)), []
        for piece in pieces(program, loop, statements):
            if not tail.is_needed_by(piece):
                continue
            if (
                isinstance(piece, ast.If)
                and is_periodic(piece)
                and not tail.is_needed_by(piece.test)
            ):
                tail.interruptions.append(piece.body[0])
            elif isinstance(piece, ast.stmt):
                needy.append(piece)
            else:
                return None
        if not needy:
            return tail if tail.split() else None
        statements = [*statements, *needy]
    return None
