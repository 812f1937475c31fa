"""The usual spelling of a GPU with a CPU fallback, and how a move names it."""

from __future__ import annotations

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.changes import AddDefinition
from placefix.semantic.scopes import bindings, lookup
from placefix.training.anchors import device_at
from placefix.training.device_settings import has_own_option, model_at, option_at
from placefix.training.imports import after_imports
from placefix.training.learners import is_in_model
from placefix.training.whereabouts import input_on_device

_CUDA_OR_CPU = '"cuda" if torch.cuda.is_available() else "cpu"'
_DEVICE_OF = "next({}.parameters()).device"
_NAMES = ("device", "DEVICE", "torch_device")

CUDA = Spelling(
    title="CUDA",
    device=f"torch.device({_CUDA_OR_CPU})",
    device_text=_CUDA_OR_CPU,
    is_on_device=".is_cuda",
    autocast='torch.autocast("cuda"',
    half=None,
    calls={},
    modules={"torch": "torch"},
    helpers={},
)


def name_device(draft: Draft) -> str | None:
    """The script's own device, or a new variable. None if its option is out of reach here."""
    program, at = draft.program, draft.at
    if is_in_model(program, at) and (tensor := input_on_device(program, at)):
        return f"{tensor.arg}.device"  # so that the model still follows its own `.to()`
    if own := device_at(program, at) or option_at(program, at):
        return own
    free = (name for name in _NAMES if not bindings(program, lookup(program, name, at)))
    name, file = next(free, None), program.file_of(at)
    if name and (found := model_at(program, at)):  # which was moved in another file, say
        model, statement = found
        draft.insert("before", statement, draft.spell(f"{name} = {_DEVICE_OF}", model))
        return name
    if has_own_option(program, at):
        return None
    value = draft.spell(draft.spelling.device)
    if name:
        first_use = after_imports(program, program.statement_of(at))
        draft.changes.append(AddDefinition(file, f"{name} = {value}", first_use))
    return name or value
