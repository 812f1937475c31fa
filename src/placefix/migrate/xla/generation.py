"""Generate tokens at one shape: they grow on the CPU, and the model sees them padded.

The fix is safe where the model is shown to be causal, so that padding on the right changes nothing.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model import changes
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding, Safety
from placefix.semantic.scopes import claim_name
from placefix.training.causality import is_causal
from placefix.training.collections import Growth, growing_tensors
from placefix.training.generation import Generation, generation, takes_the_last
from placefix.training.loops import exits
from placefix.training.program import Program

NAME = "generation"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for growth in growing_tensors(program):
        if not (found := generation(program, growth)):
            continue
        draft = Draft(program, spelling, growth.call)
        _take_the_last(draft, found, _pad(draft, growth, found))
        finding = draft.finding(
            "each token that is generated makes a new shape, and XLA compiles for each shape",
            "pad the tokens to one length, which is right if the model never looks ahead",
        )
        # A loop that stops early may rely on that to stay within what the model can take.
        fits = found.limit or not any(exits(program, growth.loop.node))
        if finding.fix and not (fits and found.forward and is_causal(program, found.forward)):
            finding = replace(finding, fix=replace(finding.fix, safety=Safety.UNSAFE))
        yield finding


def _pad(draft: Draft, growth: Growth, found: Generation) -> str:
    """Feed the model padded tokens; the result names the index of the last real one."""
    program, tokens = draft.program, found.tokens.id
    loop, scope = program.statement_of(growth.loop.node), program.scope_of(growth.call)
    device = claim_name(program, scope, f"{tokens}_device")
    length = claim_name(program, scope, "padded_length")
    padded = claim_name(program, scope, "padded", f"padded_{tokens}")
    last = claim_name(program, scope, "last", "last_position")
    bounds = [f"{tokens}.size(1) + {program.code(found.count)} - 1"] if found.count else []
    bounds += [program.code(found.limit)] if found.limit else []
    longest = f"min({', '.join(bounds)})" if len(bounds) > 1 else bounds[0]
    start = f"{length} = {longest}\n{tokens}, {device} = {tokens}.cpu(), {tokens}.device"
    draft.insert("before", loop, start)
    context = found.call.args[0]
    padding = draft.spell("{}, {} = pad_tokens({}, {}, {})", padded, last, context, length, device)
    draft.insert("before", program.statement_of(context), padding)
    draft.replace(context, padded)
    if isinstance(growth.piece, ast.Name):
        draft.append(growth.piece, ".cpu()")
    else:
        token = claim_name(program, scope, "next_token", f"next_{tokens}")
        joining = program.statement_of(growth.call)
        draft.insert("before", joining, f"{token} = {program.code(growth.piece)}")
        draft.replace(growth.piece, f"{token}.cpu()")
    draft.insert("after", loop, f"{tokens} = {tokens}.to({device})")
    return last


def _take_the_last(draft: Draft, found: Generation, last: str) -> None:
    program, forward = draft.program, found.forward
    inner = (
        [n for n in program.within(forward, ast.Subscript) if takes_the_last(n)] if forward else []
    )
    if not (forward and inner):
        for pick in found.picks:
            draft.keep(pick, pick.value, after=f"[:, {last}].squeeze(1)")
        return
    # The model keeps only the last position itself, so it must be told which one that is.
    name = claim_name(program, forward, "last", "last_position")
    draft.changes.append(changes.AddParameter(program.file_of(forward), forward, name, "None"))
    draft.add_keyword(found.call, name, last)
    for pick in inner:
        own = f"{program.code(pick.value)}[:, {name}]"
        own += ".squeeze(1)" * isinstance(takes_the_last(pick), ast.UnaryOp)
        draft.replace(pick, f"{program.code(pick)} if {name} is None else {own}")
