"""The conditions that ask for a GPU, and the code that runs only where there is one."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from placefix.semantic.caching import remembered
from placefix.semantic.conditions import flag_uses, runs_only_if
from placefix.training.devices import cuda_names
from placefix.training.program import Program


@dataclass(frozen=True)
class Check:
    node: ast.expr
    answer: bool  # on a GPU
    subject: ast.expr | None = None  # the device or the tensor that is asked; None: the machine
    name: ast.expr | None = None  # the string that the subject is compared with


def _comparison(program: Program, name: ast.expr, is_gpu: bool) -> Check | None:
    parent = program.parent[name]
    named = parent if program.called(parent) == "torch.device" else name
    match test := program.parent[named]:
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [right]):
            subject = left if right is named else right
            return Check(test, isinstance(operator, ast.Eq) == is_gpu, subject, name)
        case ast.Compare(left, [ast.In() | ast.NotIn() as operator], [right]) if left is name:
            return Check(test, isinstance(operator, ast.In) == is_gpu, right, name)
        case ast.Call(ast.Attribute(subject, "startswith")):
            return Check(test, is_gpu, subject, name)
    return None


def _properties(program: Program, name: str, answer: bool) -> list[Check]:
    named = program.attributes(name)
    is_own = any(isinstance(node.ctx, ast.Store) for node in named)
    return [] if is_own else [Check(node, answer, node.value) for node in named]


@remembered
def cuda_checks(program: Program) -> list[Check]:
    compared = (_comparison(program, name, True) for name in cuda_names(program))
    return [
        *(Check(call, True) for call in program.calls("torch.cuda.is_available")),
        *_properties(program, "is_cuda", True),
        *filter(None, compared),
    ]


def accelerator_checks(program: Program) -> list[Check]:
    names = (node for node in program.every(ast.Constant) if node.value == "cpu")
    return [
        *(Check(call, True) for call in program.calls("torch.accelerator.is_available")),
        *_properties(program, "is_cpu", False),
        *filter(None, (_comparison(program, name, False) for name in names)),
    ]


@remembered
def _only_on_cuda(program: Program) -> set[ast.AST]:
    return {n for c in cuda_checks(program) for n in runs_only_if(program, c.node, c.answer)}


@remembered
def _only_on_accelerators(program: Program) -> set[ast.AST]:
    found = set(_only_on_cuda(program))
    for check in accelerator_checks(program):
        whole = program.parent[check.node]
        is_joined = check.answer and isinstance(whole, ast.BoolOp) and type(whole.op) is ast.And
        flags = flag_uses(
            program, whole if is_joined and isinstance(whole, ast.expr) else check.node
        )
        for condition in (check.node, *flags):
            found.update(runs_only_if(program, condition, check.answer))
    return found


def runs_only_on_cuda(program: Program, node: ast.AST) -> bool:
    return not _only_on_cuda(program).isdisjoint((node, *program.ancestors(node)))


def runs_only_on_accelerators(program: Program, node: ast.AST) -> bool:
    return not _only_on_accelerators(program).isdisjoint((node, *program.ancestors(node)))
