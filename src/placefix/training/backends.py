"""The conditions that ask for a GPU, and the code that runs only where there is one."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from placefix.training.devices import cuda_names
from placefix.training.program import Program, constant, remembered
from placefix.training.variables import assigned_to, loads, stores

_EXITS = ("sys.exit", "builtins.exit", "builtins.quit", "os._exit")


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


def runs_only_if(program: Program, node: ast.expr, answer: bool) -> list[ast.AST]:
    """The statements and expressions that are reached only if a condition has this answer."""
    match parent := program.parent[node]:
        case ast.UnaryOp(ast.Not()):
            return runs_only_if(program, parent, not answer)
        case ast.BoolOp(operator, operands) if answer == isinstance(operator, ast.And):
            return [*operands[operands.index(node) + 1 :], *runs_only_if(program, parent, answer)]
        case ast.IfExp(test, body, orelse) if test is node:
            return [body if answer else orelse]
        case ast.If(_, body, orelse):
            taken, other = (body, orelse) if answer else (orelse, body)
            leaves = other and (isinstance(other[-1], ast.Return) or gives_up(program, other[-1]))
            return [*taken, *(program.after(parent) if leaves else ())]
    return []


def gives_up(program: Program, statement: ast.AST) -> bool:
    if isinstance(statement, ast.Assert):
        return constant(statement.test) is False
    call = statement.value if isinstance(statement, ast.Expr) else statement
    return isinstance(statement, ast.Raise) or program.called(call) in _EXITS


def flag_uses(program: Program, condition: ast.expr) -> list[ast.Name]:
    """The uses of a variable that is assigned this condition and nothing else."""
    flag = assigned_to(program, condition)
    is_flag = isinstance(flag, ast.Name) and stores(program, flag) == [flag]
    return loads(program, flag) if is_flag and isinstance(flag, ast.Name) else []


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
