"""The moves of a module that matter because something else holds its parameters."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.values import Instance, Unknown
from placefix.semantic.caching import remembered
from placefix.semantic.nodes import constant, method_of, receiver_of, same_code
from placefix.training.devices import is_device, moved_to
from placefix.training.program import Program
from placefix.training.tensors import is_module
from placefix.training.work import optimizer_steps, reach

SWAP = "torch.__future__.set_swap_module_params_on_conversion"
_DEEPEST = 4  # callers that are followed in a row
_ONLY_LOOK = ("builtins.next", "builtins.sum", "builtins.len", "builtins.print", "torch.nn.utils.")


@remembered
def module_moves(program: Program) -> dict[ast.Call, ast.expr]:
    """Each move of a module to the device, and the module."""
    return {
        call: receiver
        for call, receiver in program.method_calls("to")
        if (device := moved_to(call)) and is_device(program, device)
        if is_module(program, receiver)
    }


def keeps_parameters(program: Program, move: ast.Call) -> bool:
    """Whether PyTorch is told to move parameters in place, rather than make new ones."""
    contexts = (item for outer in program.enclosing(move) for item in getattr(outer, "items", ()))
    nodes = reach(program, [item.context_expr for item in contexts])
    if any(program.called(node) == SWAP for node in nodes):
        return True
    switches = [c for c in program.calls(SWAP) if program.file_of(c) is program.file_of(move)]
    is_near = program.scope_of(move) in map(program.scope_of, switches)
    return is_near or (bool(switches) and all(constant(c.args[0]) for c in switches if c.args))


def moves_after_taking(program: Program) -> Iterator[ast.Call]:
    """The first moves of modules whose parameters were already handed to something."""
    for move, module in module_moves(program).items() if optimizer_steps(program) else ():
        for node in reach(program, _run_before(program, move)):
            other = receiver_of(node, "to", "parameters", "named_parameters")
            if other is None or node is move or not _overlap(program, module, other):
                continue
            if method_of(node) == "to" and _is_part_of(program, other, module):
                break
            if method_of(node) != "to" and _is_kept(program, node):
                yield move
                break


def round_trips(program: Program) -> Iterator[ast.Call]:
    """The moves that take a module to the CPU in mid-training, and those that bring it back."""
    for call, module in program.method_calls("cpu", "to") if optimizer_steps(program) else ():
        if moved_to(call) or program.called(module) or not is_module(program, module):
            continue
        later = list(reach(program, _run_after(program, call)))
        returns = [
            move
            for move, moved in module_moves(program).items()
            if move in later and _overlap(program, module, moved)
        ]
        if returns and not optimizer_steps(program).keys().isdisjoint(later):
            yield from (call, *returns)


def _run_before(program: Program, node: ast.AST, depth: int = 0) -> list[ast.stmt]:
    """The statements that lead up to a node, in order, from the first caller on."""
    callers = program.callers(program.scope_of(node))[:1] if depth < _DEEPEST else []
    found = [earlier for call in callers for earlier in _run_before(program, call, depth + 1)]
    for outer in reversed([node, *program.enclosing(node)]):
        found += program.before(outer) if isinstance(outer, ast.stmt) else ()
    return found


def _run_after(program: Program, node: ast.AST, depth: int = 0) -> list[ast.AST]:
    scope = program.scope_of(node)
    found: list[ast.AST] = [*program.rest_of(scope, node)]
    found += (outer for outer in program.enclosing(node) if isinstance(outer, ast.For | ast.While))
    for call in program.callers(scope) if depth < _DEEPEST else ():
        found += _run_after(program, call, depth + 1)
    return found


def _overlap(program: Program, first: ast.expr, second: ast.expr) -> bool:
    """Whether two modules may be one, or one a part of the other."""
    values = program.values(first), program.values(second)
    if any(type(value) is Unknown for side in values for value in side):
        return same_code(first, second)
    ones, others = ([v for v in side if type(v) is Instance] for side in values)
    return any(a in _owners(b) or b in _owners(a) for a in ones for b in others)


def _is_part_of(program: Program, part: ast.expr, whole: ast.expr) -> bool:
    """In every context, and not only in one."""
    instances = (value for value in program.values(part) if type(value) is Instance)
    return all(not set(program.values(whole)).isdisjoint(_owners(one)) for one in instances)


def _owners(module: Instance) -> list[Instance]:
    chain = [module]
    while (owner := chain[-1].owner) and owner not in chain:
        chain.append(owner)
    return chain


def _is_kept(program: Program, parameters: ast.AST) -> bool:
    """Not if they are only counted, frozen or initialised."""
    if any(program.called(outer).startswith(_ONLY_LOOK) for outer in program.enclosing(parameters)):
        return False
    user = program.parent[parameters]
    if not isinstance(user, ast.For | ast.comprehension):
        return True
    names = {node.id for node in ast.walk(user.target) if isinstance(node, ast.Name)}
    whole = user if isinstance(user, ast.For) else program.parent[user]
    return any(
        getattr(program.parent[node], "elt", None) is node
        or isinstance(program.parent[node], ast.List | ast.Dict)
        or method_of(program.parent[node]) == "append"
        for node in ast.walk(whole)
        if isinstance(node, ast.Name) and node.id in names
    )
