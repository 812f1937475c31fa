"""Use the in-place `elu`, `selu` and `celu`: torch_xla 2.9 gives the others wrong gradients."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft, advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant
from placefix.training.devices import files_with_a_device
from placefix.training.layers import follows_a_layer, is_layer_output
from placefix.training.program import Program

NAME = "activations"
CONSEQUENCE = Consequence.WRONG

# The position of `inplace` in each.
_FUNCTIONS = {"elu": 2, "selu": 1, "celu": 2}
_IN_PLACE = {
    **{f"torch.nn.functional.{name}": position for name, position in _FUNCTIONS.items()},
    **{f"torch.nn.{name.upper()}": position - 1 for name, position in _FUNCTIONS.items()},
}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*_IN_PLACE) if files_with_a_device(program) else ():
        name, draft = program.called_name(call), Draft(program, spelling, call)
        in_place = argument(call, _IN_PLACE[program.called(call)], "inplace")
        if constant(in_place) is True:
            continue
        tensor = argument(call, 0, "input") if name in _FUNCTIONS else None
        if tensor and not is_layer_output(program, tensor):
            draft.append(tensor, ".clone()")
        if (tensor or follows_a_layer(program, call)) and in_place:
            draft.replace(in_place, "True")
        elif tensor or follows_a_layer(program, call):
            draft.add_keyword(call, "inplace", "True")
        message = f"torch_xla 2.9 gives `{name}` wrong gradients"
        yield draft.finding(message, "pass `inplace=True`, and a clone if the input is used again")
    for call in program.calls("torch.selu", "torch.celu"):
        reason = f"torch_xla 2.9 gives `{program.called_name(call)}` wrong gradients"
        yield advice(program, call, reason, "use the in-place form, on a clone")
