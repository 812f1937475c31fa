"""Code that gives a graph a second form, which XLA first meets after the first epoch."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.flow import assigned_value
from placefix.semantic.nodes import argument, constant, keyword, same_code
from placefix.training.loops import StepLoop, is_periodic, loaders_of, loops_running
from placefix.training.options import options
from placefix.training.program import Program
from placefix.training.sums import addition
from placefix.training.tensors import is_on_device
from placefix.training.work import CLOSURE, Work, reach, work_in

_OPTIM = "torch.optim."
_SCHEDULERS = f"{_OPTIM}lr_scheduler."


def _optimizers(program: Program) -> Iterator[ast.Call]:
    for call in program.every(ast.Call):
        if program.called(call).rpartition(".")[0] == "torch.optim":
            yield call


def rates_of_one(program: Program) -> Iterator[ast.expr]:
    """Learning rates that start at 1, which XLA takes for a constant, and decay from there."""
    decays = (f"{_SCHEDULERS}{name}LR" for name in ("Step", "MultiStep", "Exponential"))
    files = {program.file_of(call) for call in program.calls(*decays)}
    for call in _optimizers(program):
        rate = argument(call, 1, "lr")
        if rate and program.file_of(call) in files and _default(program, rate) == 1:
            yield rate


def _default(program: Program, node: ast.expr) -> object:
    """The value of a literal, or of the command-line option that an attribute is named after."""
    if not isinstance(node, ast.Attribute):
        return constant(node)
    for call in options(program).get(node.attr, ()):
        if program.file_of(call) is program.file_of(node):
            return constant(argument(call, None, "default"))
    return None


def restarted_sums(program: Program) -> Iterator[ast.stmt]:
    """A meter's sums of tensors that are a Python 0 again when the optimizer has its state."""
    if all(
        program.called(call) == f"{_OPTIM}SGD" and not keyword(call, "momentum")
        for call in _optimizers(program)
    ):
        return  # without state, each epoch starts with the graph that the first one did
    for statement in program.every(ast.AugAssign):
        added = addition(statement)
        if not added or not isinstance(added.total, ast.Attribute):
            continue
        loops = [loop for loop in loops_running(program, statement) if Work.STEP in loop.work]
        if not loops or not is_on_device(program, added.term):
            continue
        zeros = {
            node
            for node in program.attributes(added.total.attr)
            if program.class_of(node) is program.class_of(statement)
            and constant(assigned_value(program, node)) == 0
        }
        if any(not zeros.isdisjoint(_epoch_of(program, loop)) for loop in loops):
            yield statement


def _epoch_of(program: Program, loop: StepLoop) -> Iterator[ast.AST]:
    """What the loops around a step loop run, here or in a direct caller."""
    for start in (loop.node, *program.callers(program.scope_of(loop.node))):
        for outer in program.enclosing(start):
            if isinstance(outer, ast.For | ast.While):
                yield from reach(program, outer.body)


def best_values(program: Program) -> Iterator[ast.stmt]:
    """`best = max(best, tensor)`, once for each epoch."""
    for call in program.calls("builtins.max", "builtins.min"):
        statement = program.parent[call]
        if not isinstance(statement, ast.Assign) or loops_running(program, call):
            continue
        others = [given for given in call.args if not same_code(given, statement.targets[0])]
        is_repeated = program.is_in_loop(call)
        is_update = len(call.args) == 2 and len(others) == 1
        if is_repeated and is_update and is_on_device(program, others[0]):
            yield statement


def occasional_outputs(program: Program) -> Iterator[ast.Call]:
    """Closures that now and then keep a step function's locals, in a loop without batches."""
    for call in program.calls(CLOSURE):
        if not any(map(is_periodic, program.enclosing(call))):
            continue
        if Work.SYNC in work_in(program, program.children[program.scope_of(call)]):
            continue  # the locals are alive at that sync, with or without the closure
        for loop in loops_running(program, call):
            has_batches = loop.is_wrapped or loaders_of(program, loop.node)
            is_inline = program.is_within(call, loop.node)
            if Work.STEP in loop.work and not has_batches and not is_inline:
                yield call
                break
