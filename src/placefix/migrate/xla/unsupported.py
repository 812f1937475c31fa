"""Replace what raises on XLA: inference mode, fused optimizers, pinning, generators, Inductor."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.fused import without_fusing
from placefix.model.changes import FunctionNode, RemoveDecorator
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import argument, constant, is_store, keyword, same_code
from placefix.training.cuda_code import only_shows
from placefix.training.program import Program
from placefix.training.recomputing import CHECKPOINT_OPTIONS, can_be_reentrant, is_reentrant
from placefix.training.tensors import is_module
from placefix.training.work import CLIP_NORM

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
            _delete_with_announcements(draft, statement)
            yield draft.finding("`compile` raises on XLA", "remove it")
    yield from without_fusing(program, spelling)
    for call, option, reason in _refused_options(program):
        draft = Draft(program, spelling, option)
        draft.remove_argument(call, option)
        yield draft.finding(reason, "remove the argument")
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


def _refused_options(program: Program) -> Iterator[tuple[ast.Call, ast.expr | ast.keyword, str]]:
    for call in program.calls("torch.Generator"):
        if (device := argument(call, 0, "device")) and constant(device) != "cpu":
            yield call, keyword(call, "device") or device, "XLA has no generators of its own"
    for option in program.every(ast.keyword):
        user, name = program.parent[option], program.called(program.parent[option])
        if not isinstance(user, ast.Call) or constant(option.value) is False:
            continue
        if option.arg == "pin_memory" and name.rpartition(".")[0] == "torch":
            yield user, option, "pinning memory needs a GPU"
        elif option.arg == "foreach" and name in CLIP_NORM:
            yield user, option, "the clipping of torch_xla refuses `foreach`"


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
            _delete_with_announcements(draft, parent)
        else:
            draft.keep(call, call.args[0])
    return "remove it: XLA compiles each step itself"


def _delete_with_announcements(draft: Draft, statement: ast.stmt) -> None:
    """In `if compile: print("compiling"); ...`, the message would no longer be true."""
    program = draft.program
    others = [other for other in program.block_of(statement) if other is not statement]
    shown = [other for other in others if only_shows(program, other)]
    aliases = [o for o in others if isinstance(o, ast.Assign) and isinstance(o.value, ast.Name)]
    is_all = isinstance(program.parent[statement], ast.If) and len(shown + aliases) == len(others)
    for gone in (together := [statement, *shown] if is_all else [statement]):
        draft.delete(gone, along_with=together)


def _checkpoint(draft: Draft, name: ast.expr, call: ast.Call | None) -> str:
    if call and is_reentrant(call):
        draft.replace(name, draft.spell("xla_checkpoint.checkpoint"))
    elif call and can_be_reentrant(draft.program, call):
        draft.replace(name, draft.spell("checkpointed(").removesuffix("("))
    else:
        return ""
    for option in (option for option in call.keywords if option.arg in CHECKPOINT_OPTIONS):
        draft.remove_argument(call, option)
    return "use the checkpointing of torch_xla"


_BY_NAME = {
    "torch.inference_mode": _inference_mode,
    "torch.compile": _compile,
    "torch.utils.checkpoint.checkpoint": _checkpoint,
}
