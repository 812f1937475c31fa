"""Save tensors from the CPU and load them onto it, so that files open anywhere."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft, advice
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.loading import move_tables
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument
from placefix.training.devices import files_with_a_device
from placefix.training.program import Program
from placefix.training.saving import (
    is_moved_after,
    is_plain_state,
    is_used_in_place,
    may_hold_device_tensors,
    models_saved_by_library,
    takes_state_dict,
    was_on_the_device,
)
from placefix.training.trainers import library_placements

NAME = "checkpoints"
CONSEQUENCE = Consequence.CRASH

_SAFETENSORS = tuple(f"safetensors.torch.{name}" for name in ("save", "save_file", "save_model"))
_XLA_FILE = "this file will open only where torch_xla is installed"
_NO_STORAGE = "this reads the addresses of tensors, and raises on XLA"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    files = files_with_a_device(program)
    found = (
        *_saves(program, spelling),
        *_library_saves(program, spelling),
        *_loads(program, spelling),
    )
    return (finding for finding in found if finding.at.span.file in files)


def _saves(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls("torch.save"):
        saved, file = argument(call, 0, "obj"), argument(call, 1, "f")
        draft = Draft(program, spelling, call)
        if isinstance(saved, ast.Starred) and isinstance(saved.value, ast.Name):
            rest = [*map(program.code, call.args[1:]), *map(program.code, call.keywords)]
            given = draft.spell("on_cpu({0}[0]), *{0}[1:]", saved.value)
            draft.replace(call, f"{program.code(call.func)}({', '.join([given, *rest])})")
        elif not saved or isinstance(saved, ast.Starred) or argument(call, 2, "pickle_module"):
            yield advice(program, call, _XLA_FILE, "save CPU copies", Consequence.NOTE)
            continue
        elif not may_hold_device_tensors(program, saved):
            continue
        elif not _suits_xm_save(program, call, saved):
            draft.wrap(saved, draft.spell("on_cpu("), ")")
        elif call.keywords and file:
            draft.keep(call, saved, draft.spell("xm.save("), f", {program.code(file)})")
        else:
            draft.replace(call.func, draft.spell("xm.save"))
        yield draft.finding("`torch.save` writes XLA tensors", "save CPU copies")


def _suits_xm_save(program: Program, call: ast.Call, saved: ast.expr) -> bool:
    """It takes no options, and need not write in the replica that a library calls the main one."""
    is_plain = len(call.args) + len(call.keywords) == 2 and is_plain_state(program, saved)
    return is_plain and not library_placements(program)


def _library_saves(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*_SAFETENSORS):
        saved = argument(call, 0, "tensors") or argument(call, 0, "model")
        if saved and may_hold_device_tensors(program, saved):
            draft = Draft(program, spelling, call)
            draft.wrap(saved, draft.spell("on_cpu("), ")")
            yield draft.finding(_NO_STORAGE, "save CPU copies")
    for call, model in models_saved_by_library(program):
        draft, state = Draft(program, spelling, call), argument(call, None, "state_dict")
        if state and not may_hold_device_tensors(program, state):
            continue
        if state:
            draft.wrap(state, draft.spell("on_cpu("), ")")
        elif takes_state_dict(program, call, model):
            copies = draft.spell("{{k: v.cpu() for k, v in {}.state_dict().items()}}", model)
            draft.add_keyword(call, "state_dict", copies)
        else:
            draft.wrap(model, draft.spell("on_cpu("), ")")
        yield draft.finding(_NO_STORAGE, "save CPU copies")


def _loads(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls("torch.load"):
        if len(call.args) != 1 or any(k.arg in (None, "map_location") for k in call.keywords):
            continue
        draft = Draft(program, spelling, call)
        if is_used_in_place(program, call) and not is_moved_after(program, call):
            if not was_on_the_device(program, call):
                continue
            draft.append(call, f".to({draft.device()})")
        else:
            move_tables(draft, call)
        draft.add_keyword(call, "map_location", draft.spell('"cpu"'))
        yield draft.finding("a file saved on a GPU needs one to load", "load onto the CPU")
