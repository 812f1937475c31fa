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
from placefix.semantic.nodes import constant, keyword, method_of
from placefix.semantic.scopes import loads, variable_of
from placefix.training.anchors import is_ready
from placefix.training.cuda_code import only_asks
from placefix.training.precision import CUDA_SCALERS, SCALERS, scaler_calls
from placefix.training.program import Program
from placefix.training.variables import has_known_callers, is_imported, passed, receiving

NAME = "grad-scaler"
CONSEQUENCE = Consequence.SLOW

_MESSAGE = "gradient scaling costs XLA a graph and a transfer at every step"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    calls = [call for call, _ in scaler_calls(program)]
    idle = ["update", "unscale_"] + ["load_state_dict"] * _can_forget_state(program, calls)
    dropped = [s for c in calls if method_of(c) in idle and (s := program.as_statement(c))]
    drafts = [_rewrite(Draft(program, spelling, call), call, dropped, idle) for call in calls]
    if not any(draft.changes for draft in drafts):
        made = program.calls(*SCALERS)
        drafts = [*_merged_branches(program, spelling)]
        drafts = drafts or [_retire(Draft(program, spelling, call), call) for call in made]
        for annotation in program.uncalled(*CUDA_SCALERS):
            if getattr(program.parent[annotation], "value", None) is not annotation:
                drafts.append(draft := Draft(program, spelling, annotation))
                draft.replace(annotation, draft.spell("torch.amp.GradScaler"))
    yield from (d.finding(_MESSAGE, "bfloat16 needs none: remove it") for d in drafts if d.changes)


def _rewrite(draft: Draft, call: ast.Call, dropped: list[ast.Expr], idle: list[str]) -> Draft:
    program, method = draft.program, method_of(call)
    if (statement := program.as_statement(call)) in dropped and statement:
        draft.delete(statement, along_with=dropped)
    elif method == "scale" and call.args:
        draft.keep(call, call.args[0])
    elif method == "step" and len(call.args) == 1:
        draft.keep(call, call.args[0], after=".step()")
    elif method == "get_scale":
        draft.replace(call, "1.0")
    elif method == "is_enabled" and len(made := program.calls(*SCALERS)) == 1:
        enabled = keyword(made[0], "enabled")
        is_visible = enabled and is_ready(program, enabled.value, program.statement_of(call))
        if enabled is None or isinstance(enabled.value, ast.Constant) or is_visible:
            draft.replace(call, program.code(enabled.value) if enabled else "True")
    elif method == "state_dict" and "load_state_dict" in idle:
        match _saved_as(program, call):
            case ast.Dict() as state, value, _:
                draft.changes.append(RemoveEntry(program.file_of(call), state, value))
            case ast.keyword() as option, _, _:
                table = program.parent[option]
                assert isinstance(table, ast.Call)
                draft.remove_argument(table, option)
            case ast.Assign() as assignment, _, _:
                draft.delete(assignment)
    return draft


def _saved_as(program: Program, call: ast.Call) -> tuple[ast.AST, ast.expr, object] | None:
    """The dictionary or assignment that stores a scaler's state, the value, and its key."""
    parent = program.parent[call]
    value = parent if isinstance(parent, ast.IfExp) else call
    match holder := program.parent[value]:
        case ast.Dict(keys, values) if value in values:
            return holder, value, constant(keys[values.index(value)])
        case ast.keyword(name) if program.called(program.parent[holder]) == "builtins.dict":
            return holder, value, name
        case ast.Assign([ast.Subscript(_, key)]):
            return holder, value, constant(key)
    return None


def _can_forget_state(program: Program, calls: list[ast.Call]) -> bool:
    """Whether nothing but a scaler reads the entries that scalers' states are saved under."""
    saves = [_saved_as(program, call) for call in calls if method_of(call) == "state_dict"]
    keys = {save[2] if save else None for save in saves}
    restores = [call for call in calls if method_of(call) == "load_state_dict"]
    return None not in keys and all(
        any(program.is_within(node, restore) for restore in restores)
        for node in program.every(ast.Subscript)
        if isinstance(node.ctx, ast.Load) and constant(node.slice) in keys
    )


def _retire(draft: Draft, call: ast.Call) -> Draft:
    """Delete a scaler that is only passed around. One that is still consulted is switched off."""
    program = draft.program
    parent = program.parent[call]
    target = assigned_to(program, parent if isinstance(parent, ast.IfExp) else call)
    if target and isinstance(program.parent[target], ast.stmt) and _unthread(draft, target):
        draft.delete(program.statement_of(call))
        return draft
    draft.changes.clear()
    if len(found := receiving(program, call)) == 1 and _drop_parameter(draft, found[0]):
        return draft
    draft.changes.clear()
    enabled = keyword(call, "enabled")
    if not (enabled and constant(enabled.value) is False and "cuda" not in program.called(call)):
        draft.replace(call, draft.spell("torch.amp.GradScaler(enabled=False)"))
    return draft


def _unthread(draft: Draft, holder: ast.expr | ast.arg) -> bool:
    """Remove the arguments, parameters and attributes that carry a scaler, if that is all."""
    program = draft.program
    uses: list[ast.expr] = []
    if isinstance(holder, ast.Attribute):
        uses += (node for node in program.attributes(holder.attr) if isinstance(node.ctx, ast.Load))
    elif isinstance(holder, ast.Name | ast.arg):
        is_global = isinstance(variable_of(program, holder)[0], ast.Module)
        if is_global and isinstance(holder, ast.Name) and is_imported(program, holder):
            return False
        uses += loads(program, holder)
    else:
        return False
    for use in uses:
        if isinstance(stored := assigned_to(program, use), ast.Attribute):
            if not (isinstance(program.parent[use], ast.Assign) and _unthread(draft, stored)):
                return False
            draft.delete(program.statement_of(use))
        elif len(found := receiving(program, use)) != 1 or not _drop_parameter(draft, found[0]):
            return False
    return True


def _drop_parameter(draft: Draft, parameter: ast.arg) -> bool:
    program = draft.program
    function = program.scope_of(parameter)
    if not isinstance(function, FunctionNode) or not has_known_callers(program, function):
        return False
    removal = RemoveParameter(program.file_of(function), function, parameter)
    if removal in draft.changes:
        return True
    draft.changes.append(removal)
    for call in program.callers(function):
        if any(isinstance(given, ast.Starred) for given in call.args):
            return False
        if given := passed(program, call, parameter):
            draft.remove_argument(call, keyword(call, parameter.arg) or given)
    return _unthread(draft, parameter)


def _merged_branches(program: Program, spelling: Spelling) -> Iterator[Draft]:
    """`if scaler: ... else: ...` has the same code twice once the scaling is gone."""
    for branch in program.every(ast.If) if program.calls(*SCALERS) else ():
        sides = [list(map(ast.unparse, side)) for side in (branch.body, branch.orelse)]
        if sides[0] == sides[1] and only_asks(program, branch.test):
            draft = Draft(program, spelling, branch)
            draft.keep_branch(branch, "orelse")
            yield draft
