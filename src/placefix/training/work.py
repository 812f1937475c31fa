"""What a piece of code does for training, in itself and through the functions that it calls."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from enum import Flag, auto

from placefix.interpreter.objects import Instance
from placefix.semantic.caching import remembered
from placefix.semantic.flow import reaching
from placefix.semantic.nodes import constant, keyword, method_of, receiver_of, same_code, structure
from placefix.semantic.scopes import path_of, variable_of
from placefix.semantic.syntax import SCOPES
from placefix.training.devices import XM
from placefix.training.precision import scaler_calls
from placefix.training.program import Program
from placefix.training.reads import is_within_a_read
from placefix.training.tensors import is_forward, is_module, is_on_device

SYNCS = ("torch_xla.sync", "torch_xla.torch_xla.sync", "torch_xla.step", f"{XM}.mark_step")
XLA_STEP = f"{XM}.optimizer_step"
CLOSURE = f"{XM}.add_step_closure"
CLIP_NORM = ("torch.nn.utils.clip_grad_norm_", "torch.nn.utils.clip_grad.clip_grad_norm_")
CLIPS = (*CLIP_NORM, "torch.nn.utils.clip_grad_value_", "torch.nn.utils.clip_grad_norm")
COLLECTIVES = (
    f"{XM}.all_reduce",
    *(f"torch.distributed.all_{name}" for name in ("gather", "gather_into_tensor", "reduce")),
    "torch.distributed.reduce_scatter_tensor",
)
_SKIPPABLE = (ast.stmt, ast.ListComp, ast.GeneratorExp)


class Work(Flag):
    NONE = 0
    FORWARD = auto()
    BACKWARD = auto()
    STEP = auto()  # of an optimizer
    COMPUTE = auto()  # any other operation on the device
    CLOSURE = auto()
    SYNC = auto()
    CLIP = auto()
    REDUCE = auto()
    COLLECTIVE = auto()  # any other exchange between replicas
    TRAINING = BACKWARD | STEP
    DEVICE = FORWARD | BACKWARD | STEP | COMPUTE | CLIP | COLLECTIVE


def reach(
    program: Program, roots: Iterable[ast.AST], skip: Callable[[ast.AST], bool] = lambda _: False
) -> Iterator[ast.AST]:
    """Every node that running `roots` may run, in order. A module's `forward` is left out."""
    stack, seen = list(roots)[::-1], set()
    while stack:
        node = stack.pop()
        if isinstance(node, SCOPES) or (isinstance(node, _SKIPPABLE) and skip(node)):
            continue
        yield node
        for function in program.callees(node):
            if function not in seen and not is_forward(program, node):
                seen.add(function)
                stack += function.body[::-1] if isinstance(function.body, list) else [function.body]
        stack += reversed(program.children[node])


def work_in(
    program: Program, roots: Iterable[ast.AST], skip: Callable[[ast.AST], bool] = lambda _: False
) -> Work:
    found = Work.NONE
    for node in reach(program, roots, skip):
        if isinstance(node, ast.Call | ast.BinOp | ast.AugAssign | ast.Compare):
            found |= work_at(program, node)
    return found


@remembered
def work_at(program: Program, node: ast.AST) -> Work:
    if isinstance(node, ast.AugAssign):
        sides = node.target, node.value
        return Work.COMPUTE if any(is_on_device(program, s) for s in sides) else Work.NONE
    assert isinstance(node, ast.expr)
    name, method = program.called(node), method_of(node)
    if node in optimizer_steps(program):
        return Work.STEP | Work.SYNC if barrier_of(node) else Work.STEP
    if name in SYNCS:
        return Work.SYNC
    if name in COLLECTIVES:
        return Work.COLLECTIVE
    if name in CLIPS:
        return Work.CLIP
    if name in (CLOSURE, f"{XM}.reduce_gradients"):
        return Work.CLOSURE if name == CLOSURE else Work.REDUCE
    if method == "backward" or name == "torch.autograd.grad":
        return Work.BACKWARD
    if is_forward(program, node):
        return Work.FORWARD
    if method == "detach" or program.callees(node) or is_within_a_read(program, node):
        return Work.NONE
    return Work.COMPUTE if method == "zero_grad" or is_on_device(program, node) else Work.NONE


def barrier_of(step: ast.AST) -> ast.keyword | None:
    barrier = keyword(step, "barrier") if isinstance(step, ast.Call) else None
    return barrier if barrier and constant(barrier.value) is True else None


@remembered
def optimizer_steps(program: Program) -> dict[ast.AST, ast.expr]:
    """Each call that steps an optimizer, in any spelling, and the optimizer."""
    cleared = {_identity(program, receiver) for _, receiver in program.method_calls("zero_grad")}
    reductions = program.calls(f"{XM}.reduce_gradients")
    cleared |= {_identity(program, given) for call in reductions for given in call.args[:1]}
    steps: dict[ast.AST, ast.expr] = {c: c.args[0] for c in program.calls(XLA_STEP) if c.args}
    for call, _ in scaler_calls(program):
        if receiver_of(call, "step") and call.args:
            steps[call] = call.args[0]
    for call, receiver in program.method_calls("step"):
        values = program.values(receiver)
        is_known = any(isinstance(value, Instance) and _is_optimizer(value) for value in values)
        acts_like_one = _identity(program, receiver) in cleared and not program.callees(call)
        if is_known or (acts_like_one and not is_module(program, receiver) and not call.args):
            steps[call] = receiver
    return steps


def _identity(program: Program, node: ast.expr) -> object:
    """Equal for two mentions of one object that the analysis knows nothing else about."""
    if isinstance(node, ast.Name):
        return variable_of(program, node), *reaching(program, node)
    return path_of(program, node) or (
        program.class_of(node) or program.scope_of(node),
        structure(node),
    )


def is_optimizer(program: Program, node: ast.expr) -> bool:
    """Whether it is built as an optimizer, or is stepped like one."""
    if any(isinstance(value, Instance) and _is_optimizer(value) for value in program.values(node)):
        return True
    return any(same_code(node, other) for other in optimizer_steps(program).values())


def is_torch_optimizer(program: Program, node: ast.expr) -> bool:
    """False for another library's object, which may lack the `param_groups` that XLA reads."""
    return all(kind.startswith("torch.optim.") for kind in program.kinds(node))


def _is_optimizer(instance: Instance) -> bool:
    kinds = (instance.kind, *(instance.cls.library_bases if instance.cls else ()))
    return any(
        kind.startswith("torch.optim.") and "lr_scheduler" not in kind and "swa" not in kind
        for kind in kinds
    )
