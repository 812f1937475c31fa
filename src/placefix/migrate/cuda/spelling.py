"""The usual spelling of a GPU with a CPU fallback, and how a move names it."""

from __future__ import annotations

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.changes import AddDefinition
from placefix.semantic.scopes import bindings, lookup
from placefix.training.anchors import device_at
from placefix.training.device_settings import option_at
from placefix.training.imports import after_imports

_CUDA_OR_CPU = '"cuda" if torch.cuda.is_available() else "cpu"'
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


def name_device(draft: Draft) -> str:
    """The script's own device where it can be named, or else a new variable after the imports."""
    program, at = draft.program, draft.at
    if own := device_at(program, at) or option_at(program, at):
        return own
    value = draft.spell(draft.spelling.device)
    free = (name for name in _NAMES if not bindings(program, lookup(program, name, at)))
    if name := next(free, None):
        first_use = after_imports(program, program.statement_of(at))
        draft.changes.append(AddDefinition(program.file_of(at), f"{name} = {value}", first_use))
    return name or value
