"""Replace what raises on XLA: inference mode, fused optimizers, pinning, Inductor."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.changes import FunctionNode, RemoveDecorator
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import constant, is_store, keyword, same_code
from placefix.training.program import Program
from placefix.training.tensors import is_module

NAME = "unsupported"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call, receiver in program.method_calls("pin_memory"):
        if not program.callees(call):
            draft = Draft(program, spelling, call)
            draft.keep(call, receiver)
            yield draft.finding("pinning memory needs a GPU", "remove it")
    for call, receiver in program.method_calls("compile"):
        statement = program.as_statement(call)
        if statement and is_module(program, receiver) and not keyword(call, "backend"):
            draft = Draft(program, spelling, call)
            draft.delete(statement)
            yield draft.finding("`compile` raises on XLA", "remove it")
    for call in program.every(ast.Call):
        name = program.called(call)
        fused = keyword(call, "fused")
        is_option = name.startswith("torch.optim.") or name == "builtins.dict"
        if fused and is_option and constant(fused.value) is not False:
            draft = Draft(program, spelling, fused)
            draft.remove_argument(call, fused)
            yield draft.finding("a fused optimizer raises on XLA", "remove `fused`")
    for entries in program.every(ast.Dict):
        for key, value in zip(entries.keys, entries.values, strict=True):
            if constant(key) == "fused" and constant(value) is True:
                draft = Draft(program, spelling, value)
                draft.replace(value, "False")
                yield draft.finding("a fused optimizer raises on XLA", "switch `fused` off")
    for node in (*program.every(ast.Attribute), *program.every(ast.Name)):
        assert isinstance(node, ast.expr)
        rewrite = _BY_NAME.get(program.name_of(node))
        if rewrite and not _defines_an_alias(program, node):
            draft = Draft(program, spelling, node)
            help = rewrite(draft, node, program.call_of(node))
            if draft.changes:
                yield draft.finding(f"`{program.name_of(node)}` raises on XLA", help)


def _defines_an_alias(program: Program, node: ast.expr) -> bool:
    """Either side of `mode = torch.inference_mode`, which stays: the uses are rewritten."""
    alias = node if is_store(node) else assigned_to(program, node)
    is_field = isinstance(program.scope_of(node), ast.ClassDef)
    return bool(alias and program.resolve_qualified_name(alias)) and not is_field


def _inference_mode(draft: Draft, name: ast.expr, call: ast.Call | None) -> str:
    given = [*call.args, *(option.value for option in call.keywords)] if call else []
    if call and given and constant(given[0]) is not True:
        draft.replace(call, draft.spell("torch.set_grad_enabled(not ({}))", given[0]))
    else:
        draft.replace(call or name, draft.spell("torch.no_grad()" if call else "torch.no_grad"))
    return "use `torch.no_grad`"


def _compile(draft: Draft, name: ast.expr, call: ast.Call | None) -> str:
    program, whole = draft.program, call or name
    backend = keyword(call, "backend") if call else None
    parent = program.parent[whole]
    if backend and constant(backend.value) != "inductor":
        pass
    elif isinstance(parent, FunctionNode) and whole in parent.decorator_list:
        draft.changes.append(RemoveDecorator(program.file_of(whole), parent, whole))
    elif call and call.args:
        if isinstance(parent, ast.Assign) and same_code(parent.targets[0], call.args[0]):
            draft.delete(parent)
        else:
            draft.keep(call, call.args[0])
    return "remove it: XLA compiles each step itself"


def _checkpoint(draft: Draft, name: ast.expr, call: ast.Call | None) -> str:
    if call and all(option.arg == "use_reentrant" for option in call.keywords):
        draft.replace(name, draft.spell("xla_checkpoint.checkpoint"))
        for option in call.keywords:
            draft.remove_argument(call, option)
    return "use the checkpointing of torch_xla"


_BY_NAME = {
    "torch.inference_mode": _inference_mode,
    "torch.compile": _compile,
    "torch.utils.checkpoint.checkpoint": _checkpoint,
}
