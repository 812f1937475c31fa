"""Ask for any accelerator where the code asked for CUDA, and drop the exits for want of one."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.accelerator.demands import carriers, drop_demand, is_demand
from placefix.migrate.accelerator.remaining import has_portable_work, needs_cuda
from placefix.migrate.common.cuda_left import cuda_imports
from placefix.migrate.common.draft import Draft
from placefix.migrate.common.folding import fold
from placefix.migrate.common.spelling import Spelling
from placefix.model.finding import Finding
from placefix.semantic.conditions import runs_only_if
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import constant, same_code
from placefix.training.backends import Check, cuda_checks, runs_only_on_cuda
from placefix.training.devices import cuda_names, is_device
from placefix.training.program import Program
from placefix.training.variables import definitions

NAME = "gpu-checks"

_OTHER_BACKENDS = {"mps", "xpu", "xla", "hpu", "npu"}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    with_kernels = {program.file_of(statement) for statement, _ in cuda_imports(program)}
    for check in cuda_checks(program):
        has_kernels = program.file_of(check.node) in with_kernels
        if runs_only_on_cuda(program, check.node) or _is_about_cuda(program, check, has_kernels):
            continue
        draft = Draft(program, spelling, check.node)
        conditions = carriers(program, check.node) if check.answer else [check.node]
        if demand := next((c for c in conditions if is_demand(program, c, check.answer)), None):
            yield drop_demand(draft, demand, check.answer)
        else:
            _generalise(draft, check)
            yield draft.finding("this asks only for CUDA", "ask for any accelerator")


def _is_about_cuda(program: Program, check: Check, has_kernels: bool) -> bool:
    """Whether the check means CUDA itself, rather than whatever is faster than the CPU."""
    if check.name and check.subject:
        # One GPU among several, one back end among several, or a setting that is no device.
        is_one_of_many = constant(check.name) not in ("cuda", "cuda:", "cuda:0")
        if is_one_of_many or _tells_backends_apart(program, check.subject):
            return True
        if not _holds_a_device(program, check.subject):
            return True
    guarded = runs_only_if(program, check.node, check.answer)
    if has_portable_work(program, guarded):
        return False
    if has_kernels and check.subject:
        return True
    needing = [part for part in guarded if any(needs_cuda(program, n) for n in ast.walk(part))]
    sets_flags = any(isinstance(part, ast.Assign) and part not in needing for part in guarded)
    is_location = getattr(program.parent[program.parent[check.node]], "arg", "") == "map_location"
    if is_location and all(isinstance(part, ast.Constant) for part in guarded):
        return True
    return bool(needing) and not sets_flags and not is_demand(program, check.node, check.answer)


def _tells_backends_apart(program: Program, subject: ast.expr) -> bool:
    return any(
        same_code(test.left, subject) and constant(test.comparators[0]) in _OTHER_BACKENDS
        for test in ast.walk(program.scope_of(subject))
        if isinstance(test, ast.Compare)
    )


def _holds_a_device(program: Program, subject: ast.expr) -> bool:
    subject = _without_str(program, subject)
    if isinstance(subject, ast.Attribute) and subject.attr == "type":
        subject = subject.value
    return (
        is_device(program, subject)
        or any(
            "dev" in ast.unparse(source).lower()
            for source in definitions(program, subject) or [subject]
        )
        or "dev" in program.code(subject).lower()
    )


def _generalise(draft: Draft, check: Check) -> None:
    program, node, subject = draft.program, check.node, check.subject
    sign = "!=" if check.answer else "=="
    if subject is None and _only_chooses_the_device(program, check):
        fold(draft, node, True)
    elif subject is None:
        draft.replace(node, draft.spell("torch.accelerator.is_available()"))
    elif check.name is None:
        draft.keep(node, subject, after=draft.spell(draft.spelling.is_on_device))
    else:
        choice = program.parent[node]
        sides = [constant(getattr(choice, side, None)) for side in ("body", "orelse")]
        kind = draft.spell("torch.device({}).type", _without_str(program, subject))
        if isinstance(choice, ast.IfExp) and check.answer and sides == ["cuda", "cpu"]:
            draft.replace(choice, kind)
        elif program.parent[check.name] is node and _is_a_type(program, subject):
            draft.keep(node, subject, after=draft.spell(' {} "cpu"', sign))
        else:
            draft.replace(node, draft.spell('{} {} "cpu"', kind, sign))


def _without_str(program: Program, node: ast.expr) -> ast.expr:
    is_shown = isinstance(node, ast.Call) and program.called(node) == "builtins.str"
    return node.args[0] if is_shown and isinstance(node, ast.Call) else node


def _is_a_type(program: Program, subject: ast.expr) -> bool:
    """Whether it is surely a string with no index."""

    def is_bare(node: ast.expr) -> bool:
        if isinstance(node, ast.IfExp):
            return is_bare(node.body) and is_bare(node.orelse)
        return getattr(node, "attr", "") == "type" or constant(node) in ("cuda", "cpu")

    return all(map(is_bare, definitions(program, subject) or [subject]))


def _only_chooses_the_device(program: Program, check: Check) -> bool:
    """Whether all that hangs on it is CUDA or the CPU, which the port's own choice covers."""
    whole = next(
        n for n in program.ancestors(check.node) if type(n) not in (ast.BoolOp, ast.UnaryOp)
    )
    sides: list[ast.AST]
    match whole:
        case ast.IfExp(_, first, second) | ast.If(_, [ast.Return(first)], [ast.Return(second)]):
            sides = [first or whole, second or whole]
        case ast.If(_, [ast.Return(first)], []) if first:
            sides = [first, *(getattr(s, "value", s) for s in program.after(whole)[:1])]
        case ast.If(_, [ast.Assign(_, first)], [ast.Assign(_, second)]):
            targets = [assigned_to(program, first), assigned_to(program, second)]
            sides = [first, second] if len({t and ast.unparse(t) for t in targets}) == 1 else []
        case _:
            return False
    names = [
        side.args[0]
        if isinstance(side, ast.Call) and program.called(side) == "torch.device"
        else side
        for side in sides
    ]
    return "cpu" in map(constant, names) and any(name in cuda_names(program) for name in names)
