"""The conditions that ask for a GPU, and the code that runs only where there is one."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence

from placefix.interpreter.values import Device
from placefix.model.changes import FunctionNode
from placefix.semantic.caching import remembered
from placefix.semantic.conditions import compared_with, flag_uses, runs_only_if
from placefix.semantic.flow import returned
from placefix.semantic.nodes import as_choice, constant, is_store, same_code
from placefix.semantic.scopes import loads
from placefix.torchapi.checks import Check, as_check
from placefix.torchapi.devices import ACCELERATORS
from placefix.training.devices import is_device, moved_to
from placefix.training.options import options
from placefix.training.precision import AUTOCASTS
from placefix.training.program import Program
from placefix.training.sources import alternatives

_OTHER_BACKENDS = ACCELERATORS - {"cuda"}
_LONGEST_CHAIN = 5


def gpu_branch(program: Program, check: Check) -> list[ast.AST]:
    """The code that the check itself lets run only on a GPU."""
    return runs_only_if(program, check.node, check.answer)


@remembered
def _checks(program: Program) -> list[Check]:
    nodes: list[ast.expr] = [
        *(node for name in ("is_cuda", "is_cpu") for node in _of_tensors(program, name)),
        *program.every(ast.Compare),
        *(call for call, _ in program.method_calls("startswith")),
    ]
    return [
        *(Check(call, "cuda") for call in program.calls("torch.cuda.is_available")),
        *(Check(call, "cpu") for call in program.calls("torch.accelerator.is_available")),
        *(check for node in nodes if (check := as_check(node, program.name_of))),
    ]


def _of_tensors(program: Program, name: str) -> list[ast.Attribute]:
    """Each `x.is_cuda`, say, unless the program has an attribute of that name too."""
    named = program.attributes(name)
    return [] if name in options(program) or any(map(is_store, named)) else named


def cuda_checks(program: Program) -> list[Check]:
    return [check for check in _checks(program) if check.backend == "cuda"]


def accelerator_checks(program: Program) -> list[Check]:
    return [check for check in _checks(program) if check.backend == "cpu"]


@remembered
def _only_on_cuda(program: Program) -> set[ast.AST]:
    return {node for check in cuda_checks(program) for node in gpu_branch(program, check)}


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


def carriers(program: Program, check: ast.expr, depth: int = 0) -> Iterator[ast.expr]:
    """A condition, and the flags, attributes and calls that have its value."""
    yield check
    further: Iterable[ast.expr]
    match program.parent[check]:
        case ast.Return() if isinstance(function := program.scope_of(check), FunctionNode):
            callers = program.callers(function) if returned(program, function) == [check] else []
            further = (call for call in callers if program.callees(call) == [function])
        case ast.Assign([ast.Attribute(_, name) as flag]):
            same = program.attributes(name)
            is_only = list(filter(is_store, same)) == [flag]
            further = (n for n in same if is_only and n is not flag and same_code(n, flag))
        case _:
            further = flag_uses(program, check)
    for carrier in further if depth < _LONGEST_CHAIN else ():
        yield from carriers(program, carrier, depth + 1)


def is_availability(program: Program, test: ast.expr) -> bool:
    """Whether a condition holds wherever there is an accelerator, with no switch of the user's."""
    match as_choice(test):
        case inner, ast.Constant(True), ast.Constant(False):
            test = inner
    return constant(test) is True or program.called(test) == "torch.accelerator.is_available"


def tests_a_device(program: Program, check: Check) -> bool:
    """Whether the check's subject is a device, which it tells only from the CPU.

    Not so `device == "cuda:1"`, `device == "cuda"` beside `== "mps"`, or `kernel == "cuda"`.
    """
    if not (check.subject and check.name):
        return True
    same = (
        n for n in program.within(program.scope_of(check.subject)) if same_code(n, check.subject)
    )
    others = (compared_with(program, node) for node in same)
    return (
        constant(check.name) in ("cuda", "cuda:", "cuda:0")
        and _OTHER_BACKENDS.isdisjoint(map(constant, others))
        and _holds_a_device(program, without_str(program, check.subject))
    )


def _holds_a_device(program: Program, subject: ast.expr) -> bool:
    for value in (subject, *alternatives(program, subject)):
        uses: Sequence[ast.expr] = [value]
        if isinstance(value, ast.Name):
            uses = loads(program, value)
        elif isinstance(value, ast.Attribute):
            if value.attr in ("device", "type"):  # as tensors and devices have them
                return True
            uses = program.attributes(value.attr)
        if is_device(program, value) or any(_is_used_as_device(program, use) for use in uses):
            return True
    return False


def _is_used_as_device(program: Program, node: ast.expr) -> bool:
    match parent := program.parent[node]:
        case ast.keyword("device" | "device_type" | "map_location"):
            return True
    return moved_to(parent) is node or program.called(parent) in ("torch.device", *AUTOCASTS)


def without_str(program: Program, node: ast.expr) -> ast.expr:
    """`device`, in `str(device)`."""
    match node:
        case ast.Call(_, [inner]) if program.called(node) == "builtins.str":
            return inner
    return node


def is_device_object(program: Program, code: str, near: ast.AST) -> bool:
    """Whether an expression is a `torch.device`, not a string, throughout the function."""
    wanted = ast.parse(code, mode="eval").body
    uses = (n for n in program.within(program.scope_of(near)) if same_code(n, wanted))
    values = [value for use in uses for value in program.values(use)]
    return bool(values) and all(type(value) is Device and not value.may_be_text for value in values)
