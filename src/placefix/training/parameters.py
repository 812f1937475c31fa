"""The moves of a module that matter because something else holds its parameters."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.objects import CallSite, Instance, Model
from placefix.interpreter.places import is_chosen
from placefix.interpreter.values import Unknown
from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import (
    attribute_name,
    constant,
    is_store,
    method_of,
    receiver_of,
    same_code,
)
from placefix.semantic.scopes import COMPREHENSIONS, identifier, loads
from placefix.semantic.search import reachable
from placefix.training.anchors import is_ready
from placefix.training.devices import is_device, moved_to
from placefix.training.program import Program
from placefix.training.tensors import is_module, is_parameter
from placefix.training.work import optimizer_steps, reach

SWAP = "torch.__future__.set_swap_module_params_on_conversion"
_OF_MODULES = ("parameters", "named_parameters", "train", "eval", "state_dict")
_ONLY_LOOK = ("builtins.next", "builtins.sum", "builtins.len", "builtins.print", "torch.nn.utils.")


@remembered
def module_moves(program: Program) -> dict[ast.Call, ast.expr]:
    """Each move of a module to the device, and the module."""
    return {
        call: receiver
        for call, receiver in program.method_calls("to")
        if (device := moved_to(call)) and is_device(program, device)
        if is_module(program, receiver) or _is_used_as_module(program, call, receiver)
    }


def _is_used_as_module(program: Program, move: ast.Call, receiver: ast.expr) -> bool:
    """Whether what is moved is later asked for its parameters, whatever built it."""
    holder = assigned_to(program, move) or receiver
    uses = loads(program, holder) if isinstance(holder, ast.Name) else []
    return any(attribute_name(program.parent[use]) in _OF_MODULES for use in uses)


def keeps_parameters(program: Program, move: ast.Call) -> bool:
    """Whether PyTorch is told to move parameters in place, rather than make new ones."""
    blocks = (outer for outer in program.enclosing(move) if isinstance(outer, ast.With))
    nodes = reach(program, [item for block in blocks for item in block.items])
    if any(program.called(node) == SWAP for node in nodes):
        return True
    switches = [c for c in program.calls(SWAP) if program.file_of(c) is program.file_of(move)]
    is_near = program.scope_of(move) in map(program.scope_of, switches)
    return is_near or (bool(switches) and all(constant(c.args[0]) for c in switches if c.args))


def late_moves(program: Program) -> dict[ast.Call, ast.stmt | None]:
    """Each move that replaces parameters in use, and the statement that it can go before."""
    found: dict[ast.Call, ast.stmt | None] = dict.fromkeys(
        (*_round_trips(program), *_moves_after_taking(program))
    )
    for late in program.late_moves:
        if late.optimizer.call_site and moved_to(late.call):
            built = _statement_beside(program, late.optimizer.call_site, late.call)
            found[late.call] = (
                built if built and _can_go_before(program, late.call, built) else None
            )
    return {move: before for move, before in found.items() if not keeps_parameters(program, move)}


def _statement_beside(program: Program, made: CallSite, move: ast.Call) -> ast.stmt | None:
    """The statement of the move's own block that makes an object, itself or through calls."""
    for earlier in program.before(program.statement_of(move)):
        if made.node in program and program.is_within(made.node, earlier):
            return earlier
    return _statement_beside(program, made.returned_by, move) if made.returned_by else None


def _can_go_before(program: Program, move: ast.Call, built: ast.stmt) -> bool:
    """Whether the optimizer takes the parameters right there, and nothing else needs the CPU's."""
    model, device, target = receiver_of(move, "to"), moved_to(move), assigned_to(program, move)
    assert model and device
    users = [
        statement
        for statement in program.before(program.statement_of(move))
        if any(same_code(node, model) for node in program.within(statement))
    ]
    is_alone = bool(program.as_statement(move) or (target and same_code(target, model)))
    return is_alone and users[-1:] == [built] and is_ready(program, device, built)


def _moves_after_taking(program: Program) -> Iterator[ast.Call]:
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


def _round_trips(program: Program) -> Iterator[ast.Call]:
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


def _run_before(program: Program, node: ast.AST) -> list[ast.stmt]:
    """The statements that lead up to a node, in order, from the first caller on."""
    calls = reachable([node], lambda inner: program.callers(program.scope_of(inner))[:1])
    around = [n for call in calls for n in (call, *program.enclosing(call))]
    return [s for n in reversed(around) if isinstance(n, ast.stmt) for s in program.before(n)]


def _run_after(program: Program, node: ast.AST) -> Iterator[ast.AST]:
    for call in reachable([node], lambda inner: program.callers(program.scope_of(inner))):
        yield from program.rest_of(program.scope_of(call), call)
        yield from (n for n in program.enclosing(call) if isinstance(n, ast.For | ast.While))


def _overlap(program: Program, first: ast.expr, second: ast.expr) -> bool:
    """Whether two modules may be one, or one a part of the other."""
    values = program.values(first), program.values(second)
    if any(isinstance(value, Unknown) for side in values for value in side):
        return same_code(first, second)
    ones, others = ([v for v in side if isinstance(v, Instance)] for side in values)
    return any(a in _owners(b) or b in _owners(a) for a in ones for b in others)


def _is_part_of(program: Program, part: ast.expr, whole: ast.expr) -> bool:
    """Whether each module that `part` may be belongs to `whole`."""
    instances = (value for value in program.values(part) if isinstance(value, Instance))
    return all(not set(program.values(whole)).isdisjoint(_owners(one)) for one in instances)


def constructions(program: Program, model: ast.expr) -> Iterator[tuple[list[ast.Call], bool]]:
    """How a model was built, and each one that it is a part of, and whether that is the whole.

    The constructor's call comes first, and then the calls that returned its result.
    """
    for value in program.values(model):
        for member in _owners(value) if isinstance(value, Model) else ():
            if isinstance(member, Model) and member.call_site:
                yield [site.node for site in member.call_site.chain()], member.parent is None


def hidden_layers(program: Program) -> Iterator[ast.Call]:
    """The calls that build a layer which a moved model keeps in a plain list or dict."""
    for call in program.every(ast.Call):
        for layer in program.values(call):
            if isinstance(layer, Model) and layer.hidden_by and layer.call_site:
                is_needed = layer.has_weights and is_chosen(layer.hidden_by.owner.place)
                yield from [call] if is_needed and layer.call_site.chain()[-1].node is call else ()


def _owners(module: Instance) -> list[Instance]:
    return list(
        reachable(
            [module], lambda part: [part.parent] if isinstance(part, Model) and part.parent else []
        )
    )


def _is_kept(program: Program, parameters: ast.AST) -> bool:
    """Whether the parameters are stored, rather than only counted, frozen or initialised."""
    if any(program.called(outer).startswith(_ONLY_LOOK) for outer in program.enclosing(parameters)):
        return False
    user = program.parent[parameters]
    if not isinstance(user, ast.For | ast.comprehension):
        return True
    uses = (use for name in program.within(user.target, ast.Name) for use in loads(program, name))
    holders = (
        program.parent[use] for use in uses if program.is_within(use, program.statement_of(user))
    )
    return any(
        isinstance(holder, (ast.List, ast.Dict, *COMPREHENSIONS)) or method_of(holder) == "append"
        for holder in holders
    )


def marks_on_parameters(program: Program) -> Iterator[ast.expr]:
    """What a constructor attaches to a parameter: `self.scale.no_decay = True`, or a hook."""
    texts = {node.value for node in program.every(ast.Constant)}
    for node in program.every(ast.Attribute) if module_moves(program) else ():
        is_in_constructor = identifier(program.scope_of(node)) == "__init__"
        if not (is_in_constructor and is_parameter(program, node.value)):
            continue
        is_read = node.attr in texts or not all(map(is_store, program.attributes(node.attr)))
        is_own = is_store(node) and node.attr not in ("data", "grad", "requires_grad")
        if (is_own and is_read) or node.attr == "register_hook":
            yield node
