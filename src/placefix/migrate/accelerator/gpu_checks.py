"""Ask for any accelerator where the code asked for CUDA, and do not exit if there is none."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.cuda_left import CUDA_PACKAGES
from placefix.migrate.common.draft import Draft
from placefix.migrate.common.folding import drop_demand, fold
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.caching import remembered
from placefix.semantic.conditions import user_of
from placefix.semantic.nodes import argument, as_choice, constant, same_code
from placefix.source.file import SourceFile
from placefix.torchapi.checks import Check
from placefix.training.backends import (
    carriers,
    cuda_checks,
    gpu_branch,
    runs_only_on_cuda,
    tests_a_device,
    without_str,
)
from placefix.training.cuda_code import has_portable_work, imports_of, needs_cuda
from placefix.training.demands import is_demand
from placefix.training.devices import cuda_names
from placefix.training.linked_checks import linked_checks
from placefix.training.program import Program
from placefix.training.sources import alternatives

NAME = "gpu-checks"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for check in cuda_checks(program):
        if runs_only_on_cuda(program, check.node) or _stays(program, check):
            continue
        draft = Draft(program, spelling, check.node)
        conditions = carriers(program, check.node) if check.answer else [check.node]
        if demand := next((c for c in conditions if is_demand(program, c, check.answer)), None):
            yield drop_demand(draft, demand, check.answer)
        else:
            _generalise(draft, check)
            yield draft.finding("this asks only for CUDA", "ask for any accelerator")


def _stays(program: Program, check: Check) -> bool:
    """Checks that are linked stay or change together."""
    if not tests_a_device(program, check) or _sets_a_transfer(program, check):
        return True
    linked = linked_checks(program, check)
    if any(_is_about_cuda(program, one) for one in linked):
        return all(_is_about_cuda(program, one) or _may_stay(program, one) for one in linked)
    return False


def _may_stay(program: Program, check: Check) -> bool:
    """Whether another accelerator is still used if this check is false there."""
    guarded = gpu_branch(program, check)  # empty for a flag, which may be used for anything
    is_needed = is_demand(program, check.node, check.answer) or has_portable_work(program, guarded)
    return bool(guarded) and not is_needed


def _sets_a_transfer(program: Program, check: Check) -> bool:
    user = next(n for n in program.ancestors(check.node) if not isinstance(n, ast.BoolOp))
    return isinstance(user, ast.keyword) and user.arg in ("non_blocking", "pin_memory")


@remembered
def _files_with_kernels(program: Program) -> set[SourceFile]:
    return {program.file_of(line) for line, _ in imports_of(program, CUDA_PACKAGES)}


@remembered
def _is_about_cuda(program: Program, check: Check) -> bool:
    """Whether the check means CUDA itself, rather than whatever is faster than the CPU."""
    guarded = gpu_branch(program, check)
    if has_portable_work(program, guarded):
        return False
    if check.subject and program.file_of(check.node) in _files_with_kernels(program):
        return True
    match program.parent[program.parent[check.node]]:
        case ast.keyword("map_location") if all(isinstance(p, ast.Constant) for p in guarded):
            return True
    needing = [part for part in guarded if needs_cuda(program, part)]
    sets_flags = any(isinstance(part, ast.Assign) and part not in needing for part in guarded)
    return bool(needing) and not sets_flags and not is_demand(program, check.node, check.answer)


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
        kind = draft.spell("torch.device({}).type", without_str(program, subject))
        choice = user_of(program, node)
        sides = [constant(side) for side in (as_choice(choice) or ())[1:]]
        if isinstance(choice, ast.IfExp) and sides[:: 1 if check.answer else -1] == ["cuda", "cpu"]:
            draft.replace(choice, kind)
        elif program.parent[check.name] is node and _is_a_type(program, subject):
            draft.keep(node, subject, after=draft.spell(' {} "cpu"', sign))
        else:
            draft.replace(node, draft.spell('{} {} "cpu"', kind, sign))


def _is_a_type(program: Program, subject: ast.expr) -> bool:
    """Whether it is surely a string with no index."""
    return all(
        (isinstance(value, ast.Attribute) and value.attr == "type")
        or constant(value) in ("cuda", "cpu")
        for value in alternatives(program, subject)
    )


def _only_chooses_the_device(program: Program, check: Check) -> bool:
    """Whether it only chooses between CUDA and the CPU, as `accelerator_or_cpu` does itself."""
    whole = next(
        n for n in program.ancestors(check.node) if type(n) not in (ast.BoolOp, ast.UnaryOp)
    )
    following = program.after(whole)[:1] if isinstance(whole, ast.If) else []
    match whole, following:
        case (
            (ast.IfExp(_, first, second), _)
            | (ast.If(_, [ast.Return(first)], [ast.Return(second)]), _)
            | (ast.If(_, [ast.Return(first)], []), [ast.Return(second)])
        ):
            pass
        case ast.If(_, [ast.Assign([one], first)], [ast.Assign([two], second)]), _ if same_code(
            one, two
        ):
            pass
        case _:
            return False
    names = [
        argument(side, 0, "device")
        if isinstance(side, ast.Call) and program.called(side) == "torch.device"
        else side
        for side in (first, second)
    ]
    return "cpu" in map(constant, names) and any(name in cuda_names(program) for name in names)
