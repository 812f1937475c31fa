"""Name the target's device wherever a CUDA device is named or tested for."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.conditions import compared_with
from placefix.semantic.nodes import constant
from placefix.training.backends import cuda_checks, without_str
from placefix.training.devices import (
    cuda_names,
    index_in,
    is_device_argument,
)
from placefix.training.program import Program

NAME = "device-names"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for name in cuda_names(program):
        if spelling.may_stay(program, name):
            continue
        draft = Draft(program, spelling, name)
        _rename(draft, name)
        yield draft.finding("this names a CUDA device", f"name the device of {spelling.title}")
    for check in cuda_checks(program):
        if check.subject and not check.name and not spelling.may_stay(program, check.node):
            draft = Draft(program, spelling, check.node)
            draft.keep(check.node, check.subject, after=draft.spell(spelling.is_on_device))
            yield draft.finding(f"`is_cuda` is false on {spelling.title}", "test for its device")


def _rename(draft: Draft, name: ast.expr) -> None:
    program, spelling = draft.program, draft.spelling
    choice, index = program.parent[name], index_in(program, name)
    is_choice = isinstance(choice, ast.IfExp) and "cpu" in map(
        constant, (choice.body, choice.orelse)
    )
    call = program.parent[choice] if is_choice else choice
    if is_device_argument(program, name):
        draft.replace(name, draft.device(index=index))
    elif program.called(call) != "torch.device":
        _rename_text(draft, name)
    elif isinstance(call, ast.Call) and isinstance(choice, ast.IfExp):
        device, cpu = draft.new_device(index), draft.spell('torch.device("cpu")')
        first, second = (device, cpu) if choice.body is name else (cpu, device)
        draft.keep(call, choice.test, f"{first} if ", f" else {second}")
    elif isinstance(call, ast.Call):
        match test := program.parent[call]:
            case ast.Compare(_, [operator]) if other := compared_with(program, call):
                # Devices with and without an index are unequal, so compare their types.
                sign = "==" if isinstance(operator, ast.Eq) else "!="
                text = draft.spell(spelling.device_text)
                draft.replace(test, draft.spell("torch.device({}).type {} {}", other, sign, text))
            case _:
                draft.replace(call, draft.new_device(index))


def _rename_text(draft: Draft, name: ast.expr) -> None:
    program, text = draft.program, draft.spell(draft.spelling.device_text)
    if draft.spelling.indexed_device and (number := index_in(program, name)):
        text = f"str({draft.new_device(number)})"
    match parent := program.parent[name]:
        case ast.Compare() if shown := compared_with(program, name):
            if (device := without_str(program, shown)) is not shown:
                draft.replace(shown, draft.spell("torch.device({}).type", device))
        case ast.Call(_, [_, index]) if program.called(parent) == "torch.device":
            draft.remove_argument(parent, index)
    draft.replace(name, text)
    if draft.spelling.backend and not isinstance(parent, ast.Compare):
        draft.module(draft.spelling.backend, name)
