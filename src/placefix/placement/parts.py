"""Whether a part of a batch is a tensor where it is taken out, and not only where it is used."""

from __future__ import annotations

import ast
from itertools import takewhile

from placefix.interpreter.origins import Part, Unpacked
from placefix.interpreter.proofs import is_tensor
from placefix.interpreter.values import Other, Placed, Unknown
from placefix.placement.facts import PlacementFacts
from placefix.semantic.conditions import is_none_test
from placefix.semantic.definitions import names_read
from placefix.semantic.nodes import without_not


def can_be_moved(facts: PlacementFacts, part: Part) -> bool:
    match part.value:
        case Placed(alternative=Other.SEQUENCE | Other.MAPPING | Other.OBJECT):
            return False
        case Placed(alternative=Other.NONE | Other.TEXT):
            return is_tensor(part.value, part.snapshot.branch) or bool(past_its_guards(part))
        case Unknown(has_shape=False):
            return not _is_used_under_one_option(facts, part)  # without it, a file name, say
    return True


def past_its_guards(part: Unpacked) -> ast.stmt | None:
    """What follows an `if x is None: continue` that comes before any other use of `x`."""
    model, binding = part.context.module.source.model, part.snapshot.statement
    following = binding.body if isinstance(binding, ast.For) else model.after(binding)
    uses = (one for one in following if part.variable in names_read(one))
    guards = [*takewhile(lambda one: _skips_an_empty(one, part), uses)]
    return next(iter(model.after(guards[-1])), None) if guards else None


def _skips_an_empty(statement: ast.stmt, part: Unpacked) -> bool:
    match statement:
        case ast.If(test, [*_, ast.Continue() | ast.Break() | ast.Return()] as body, []):
            is_used = any(part.variable in names_read(one) for one in body)
            return not is_used and _asks_if_empty(test)
    return False


def _asks_if_empty(test: ast.expr) -> bool:
    match without_not(test)[0]:
        case ast.BoolOp(_, parts):
            return all(map(_asks_if_empty, parts))
        case ast.Name() | ast.Call(ast.Name("len")) | ast.Compare(ast.Call(ast.Name("len"))):
            return True
    return is_none_test(test)


def _is_used_under_one_option(facts: PlacementFacts, part: Part) -> bool:
    model, here = part.context.module.source.model, part.snapshot
    forks = model.own(model.scope_of(here.statement), ast.If)
    sides = {id(side) for fork in forks for side in (fork.body, fork.orelse) if side}
    uses = [set(facts.on_a_device(use.branch)) for use in facts.meetings_of(part)]
    return bool(uses) and bool(sides.intersection(*uses).difference(here.branch))
