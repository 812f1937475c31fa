"""Remove gradient scaling, which bfloat16 does not need and XLA pays a graph for."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.changes import FunctionNode, RemoveEntry, RemoveParameter
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import argument, constant, keyword, method_of, structure
from placefix.training.anchors import is_ready
from placefix.training.cuda_code import only_asks
from placefix.training.precision import CUDA_SCALERS, SCALERS, scaler_calls
from placefix.training.program import Program
from placefix.training.scalers import SavedState, carriers, is_state_private, saved_state
from placefix.training.variables import passed

NAME = "grad-scaler"
CONSEQUENCE = Consequence.SLOW

_MESSAGE = "gradient scaling costs XLA a graph and a transfer at every step"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    """One kind of edit in each round: a scaler can go only once nothing calls it."""
    for edits in (_without_calls, _merged_branches, _without_scalers):
        if drafts := [draft for draft in edits(program, spelling) if draft.changes]:
            yield from (d.finding(_MESSAGE, "bfloat16 needs none: remove it") for d in drafts)
            return


def _without_calls(program: Program, spelling: Spelling) -> Iterator[Draft]:
    calls = [call for call, _ in scaler_calls(program)]
    idle = ["update", "unscale_"] + ["load_state_dict"] * is_state_private(program)
    dropped = [s for c in calls if method_of(c) in idle and (s := program.as_statement(c))]
    for call in calls:
        draft = Draft(program, spelling, call)
        match method_of(call), call.args:
            case _ if (statement := program.statement_of(call)) in dropped:
                draft.delete(statement, along_with=dropped)
            case "scale", [loss, *_]:
                draft.keep(call, loss)
            case "step", [optimizer]:
                draft.keep(call, optimizer, after=".step()")
            case "get_scale", _:
                draft.replace(call, "1.0")
            case "is_enabled", _ if len(made := program.calls(*SCALERS)) == 1:
                enabled = argument(made[0], None, "enabled")
                if (
                    not enabled
                    or type(enabled) is ast.Constant
                    or is_ready(program, enabled, statement)
                ):
                    draft.replace(call, program.code(enabled) if enabled else "True")
            case "state_dict", _ if is_state_private(program):
                _drop_entry(draft, saved_state(program, call))
        yield draft


def _drop_entry(draft: Draft, entry: SavedState | None) -> None:
    match entry:
        case SavedState(ast.Dict() as table, value):
            draft.changes.append(RemoveEntry(draft.program.file_of(table), table, value))
        case SavedState(ast.keyword() as option):
            call = draft.program.parent[option]
            assert isinstance(call, ast.Call)
            draft.remove_argument(call, option)
        case SavedState(ast.Assign() as assignment):
            draft.delete(assignment)


def _merged_branches(program: Program, spelling: Spelling) -> Iterator[Draft]:
    """`if scaler: ... else: ...` has the same code twice once the scaling is gone."""
    for branch in program.every(ast.If) if program.calls(*SCALERS) else ():
        if structure(branch.body) == structure(branch.orelse) and only_asks(program, branch.test):
            draft = Draft(program, spelling, branch)
            draft.keep_branch(branch, "orelse")
            yield draft


def _without_scalers(program: Program, spelling: Spelling) -> Iterator[Draft]:
    """Delete a scaler that is only passed around. One that is still consulted is switched off."""
    for call in program.calls(*SCALERS):
        draft = Draft(program, spelling, call)
        is_off = constant(argument(call, None, "enabled")) is False
        if found := carriers(program, call):
            for assignment in found.assignments:
                draft.delete(assignment)
            for parameter in found.parameters:
                _drop_parameter(draft, parameter)
        elif not is_off or program.called(call) in CUDA_SCALERS:
            draft.replace(call, draft.spell("torch.amp.GradScaler(enabled=False)"))
        yield draft
    for annotation in program.uncalled(*CUDA_SCALERS):
        if not assigned_to(program, annotation):
            draft = Draft(program, spelling, annotation)
            draft.replace(annotation, draft.spell("torch.amp.GradScaler"))
            yield draft


def _drop_parameter(draft: Draft, parameter: ast.arg) -> None:
    program, function = draft.program, draft.program.scope_of(parameter)
    assert isinstance(function, FunctionNode)
    draft.changes.append(RemoveParameter(program.file_of(function), function, parameter))
    for call in program.callers(function):
        if given := passed(program, call, parameter):
            draft.remove_argument(call, keyword(call, parameter.arg) or given)
