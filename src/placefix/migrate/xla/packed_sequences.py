"""Keep a sequence padded on its way through a recurrent layer, which raises on a packed one."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.objects import Model
from placefix.migrate.common.draft import Draft, definition_of_helper
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.helpers import HELPERS
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to, reaching
from placefix.semantic.nodes import parts_of
from placefix.semantic.scopes import loads
from placefix.torchapi import layers
from placefix.training.program import Program
from placefix.training.variables import is_shared

NAME = "packed-sequences"
CONSEQUENCE = Consequence.CRASH

RECURRENT = tuple(f"torch.nn.{name}" for name in sorted(layers.RECURRENT))
_PACK = "torch.nn.utils.rnn.pack_padded_sequence"
_UNPACK = "torch.nn.utils.rnn.pad_packed_sequence"
_HOOKS = [
    f"register_{kind}_hook"
    for kind in ("forward", "forward_pre", "backward", "full_backward", "full_backward_pre")
]
_INSTALL_HOOKS = (
    *(f"torch.nn.utils.{name}" for name in ("weight_norm", "spectral_norm", "prune.")),
    "torch.nn.modules.module.register_module_",
)


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    packs = program.calls(_PACK)
    for pack in packs if packs and _has_plain_layers(program) else ():
        runs = _takers(program, pack, assigned_to(program, pack))
        if not runs or not all(_is_recurrent(program, run.func) for run in runs):
            continue
        unpacks = [_unpacks(program, run) for run in runs]
        if None in unpacks:
            continue
        draft = Draft(program, spelling, pack)
        padded = draft.helper("Padded", pack)
        draft.replace(pack.func, padded)
        for run, calls in zip(runs, unpacks, strict=True):
            draft.wrap(run.func, f"{padded}.run(", ")")
            for call in calls or ():
                draft.replace(call.func, f"{padded}.unpack")
        message = "a recurrent layer raises on a packed sequence on XLA"
        yield draft.finding(message, "step through the padded batch under a mask")


def padded_batches(program: Program) -> Iterator[ast.Call]:
    """The calls that this step has put in place of packing."""
    for tree in program.trees.values():
        if helper := definition_of_helper(tree, HELPERS["Padded"]):
            calls = (call for method in helper.body[1:2] for call in program.callers(method))
            yield from (call for call in calls if not program.is_within(call, helper))


def _has_plain_layers(program: Program) -> bool:
    """The helper reads a layer's weights, so it would skip a projection or a hook."""
    options = (one.arg for layer in program.calls(*RECURRENT) for one in layer.keywords)
    has_hooks = any(program.method_calls(*_HOOKS)) or any(
        program.called(call).startswith(_INSTALL_HOOKS) for call in program.every(ast.Call)
    )
    return {"proj_size", None}.isdisjoint(options) and not has_hooks


def _is_recurrent(program: Program, layer: ast.expr) -> bool:
    values = program.values(layer)
    return bool(values) and all(isinstance(one, Model) and one.kind in RECURRENT for one in values)


def _unpacks(program: Program, run: ast.Call) -> list[ast.Call] | None:
    """The calls that unpack the layer's output; None if anything else may be done with it."""
    targets = assigned_to(program, run)
    if not isinstance(targets, ast.Tuple):
        return None
    calls = _takers(program, run, parts_of(targets).get(0))
    return calls if all(program.called(call) == _UNPACK for call in calls or ()) else None


def _takers(program: Program, value: ast.Call, holder: ast.expr | None) -> list[ast.Call] | None:
    """The calls whose first argument is this value and no other; None if it has any other use."""
    uses: list[ast.expr] = [value]
    if isinstance(holder, ast.Name):
        named = [use for use in loads(program, holder) if holder in reaching(program, use)]
        if is_shared(program, holder) or any(reaching(program, use) != [holder] for use in named):
            return None
        uses = [*named]
    parents = ((use, program.parent[use]) for use in uses)
    calls = [call for use, call in parents if isinstance(call, ast.Call) and call.args[:1] == [use]]
    return calls if len(calls) == len(uses) else None
