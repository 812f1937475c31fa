"""Start the workers of `mp.spawn` with `torch_xla.launch`, one for each device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.changes import FunctionNode, RemoveParameter
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_value
from placefix.semantic.nodes import argument, constant, first_statement, is_store, same_code
from placefix.semantic.scopes import loads, stores
from placefix.semantic.signatures import positional_parameters
from placefix.training.cuda_code import only_asks
from placefix.training.launches import START
from placefix.training.program import Program
from placefix.training.replicas import DDP, SPAWN, files_that_place, is_device_count
from placefix.training.scripts import scripts_with, worker_of
from placefix.training.variables import is_shared

NAME = "spawn"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(SPAWN):
        linked = scripts_with(program, program.calls(START, *DDP)) & files_that_place(program)
        worker, joins = worker_of(program, call), argument(call, 3, "join")
        if program.file_of(call) not in linked or not worker or (joins and not constant(joins)):
            continue
        draft, count = Draft(program, spelling, call), argument(call, 2, "nprocs")
        given = argument(call, 1, "args")
        options = [f"args={program.code(given)}"] if given else []
        if count is None or constant(count) == 1:
            options.append("debug_single_process=True")
        elif seen := _chosen_count(program, worker, given, count):
            # The launch takes every device, and batch sizes may have been worked out from this.
            template = 'assert {0} == xr.world_size(), "XLA starts one replica for each device"'
            draft.insert(
                "before", first_statement(worker), draft.spell(template, seen, near=worker)
            )
        elif isinstance(given, ast.Tuple) and not program.callers(worker):
            kept = [program.code(item) for item in _count_in_worker(draft, worker, given, count)]
            options = [f"args=({', '.join(kept)}{',' * (len(kept) == 1)})"] if kept else []
        else:
            _forget(draft, count, [count])
        named = argument(call, 0, "fn")
        assert named
        draft.replace(
            call, draft.spell("torch_xla.launch({})", ", ".join([program.code(named), *options]))
        )
        yield draft.finding("these processes would share one XLA device", "use `torch_xla.launch`")


def _chosen_count(
    program: Program, worker: FunctionNode, given: ast.expr | None, count: ast.expr
) -> str | None:
    """The worker's name for a count that the user chose, and that other code reads too."""
    items = given.elts if isinstance(given, ast.Tuple) else []
    uses: list[ast.Name | ast.Attribute] = []
    uses += program.attributes(count.attr) if isinstance(count, ast.Attribute) else ()
    uses += loads(program, count) if isinstance(count, ast.Name) else ()
    others = [
        node
        for node in uses
        if isinstance(node.ctx, ast.Load) and node is not count and node not in items
        if isinstance(node, ast.Name) or program.scope_of(node) is program.scope_of(count)
    ]
    if not others or is_device_count(program, count) or program.callers(worker):
        return None
    subject = count.value if isinstance(count, ast.Attribute) else count
    for item, parameter in zip(items, positional_parameters(worker.args)[1:], strict=False):
        if same_code(item, subject):
            return parameter.arg + (f".{count.attr}" if isinstance(count, ast.Attribute) else "")
    is_global = isinstance(count, ast.Name) and is_shared(program, count)
    return (
        program.code(count)
        if is_global and program.tree_of(worker) is program.tree_of(count)
        else None
    )


def _count_in_worker(
    draft: Draft, worker: FunctionNode, given: ast.Tuple, count: ast.expr
) -> list[ast.expr]:
    """Count the devices in the worker, as the parent must not. Return the remaining arguments."""
    program, kept, dropped = draft.program, [], [count]
    parameters = positional_parameters(worker.args)[1:]
    if ast.Starred in map(type, given.elts) or len(parameters) < len(given.elts):
        return given.elts
    first = first_statement(worker)
    for item, parameter in zip(given.elts, parameters, strict=False):
        holder = None
        if same_code(item, count):
            holder = parameter.arg if loads(program, parameter) else None
            draft.changes.append(RemoveParameter(program.file_of(worker), worker, parameter))
            dropped.append(item)
        else:
            kept.append(item)
            if isinstance(count, ast.Attribute) and same_code(item, count.value):
                holder = f"{parameter.arg}.{count.attr}"
        if holder:
            draft.insert("before", first, draft.spell("{} = xr.world_size()", holder, near=worker))
    _forget(draft, count, dropped)
    return kept


def _forget(draft: Draft, count: ast.expr, dropped: list[ast.expr]) -> None:
    """Delete the assignment of the count, if only the launch read it."""
    program = draft.program
    targets: list[ast.expr] = []
    if isinstance(count, ast.Name):
        is_spent = not is_shared(program, count) and set(loads(program, count)) <= set(dropped)
        targets += stores(program, count) if is_spent else ()
    elif isinstance(count, ast.Attribute):
        named = program.own(program.scope_of(count), ast.Attribute)
        others = [n for n in named if n not in dropped and same_code(n, count)]
        targets += others if all(map(is_store, others)) else ()
    for target in targets:
        value, statement = assigned_value(program, target), program.parent[target]
        if value and isinstance(statement, ast.Assign) and only_asks(program, value):
            draft.delete(statement)
