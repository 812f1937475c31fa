"""Tied weights, which a move to XLA separates."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.interpreter.objects import Model
from placefix.interpreter.values import WEIGHT
from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import argument, method_of, same_code, start
from placefix.semantic.scopes import identifier, is_receiver, loads
from placefix.training.parameters import module_moves
from placefix.training.program import Program
from placefix.training.scripts import scripts_with
from placefix.training.sharing import PARAMETERS, sharing
from placefix.training.sources import inputs_of
from placefix.training.tensors import is_module
from placefix.training.trainers import hugging_face_trainers, preparations
from placefix.training.work import reach

_NEVER_TIE = sys.stdlib_module_names | {
    *("torch", "torch_xla", "torchvision", "torchaudio", "torchmetrics", "timm", "einops"),
    *("lightning", "pytorch_lightning", "accelerate", "numpy"),
}


@dataclass(frozen=True)
class Tie:
    """`self.head.weight = self.embed.weight`, in which the owner is `self`."""

    statement: ast.Assign
    owner: ast.Name
    paths: tuple[str, str]  # the code that follows the owner on each side


def _root(node: ast.expr) -> ast.expr:
    return _root(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else node


@remembered
def ties(program: Program) -> list[Tie]:
    found = []
    for statement in program.every(ast.Assign):
        match statement:
            case ast.Assign([ast.Attribute(layer) as target, *_], ast.Attribute() as source):
                owner = _root(target)
                is_named = target.attr in PARAMETERS and source.attr in PARAMETERS
                is_weight = is_named or WEIGHT in program.values(source)
                is_inner = layer is not owner and same_code(owner, _root(source))
                if is_weight and is_inner and isinstance(owner, ast.Name):
                    left, right = (ast.unparse(s).removeprefix(owner.id) for s in (target, source))
                    found += [] if left == right else [Tie(statement, owner, (left, right))]
    return found


def paths_to(program: Program, tie: Tie, move: ast.Call, module: ast.expr) -> set[str]:
    """The paths from a moved module to the object whose weights were tied before the move."""
    if not is_receiver(program, tie.owner):
        is_near = program.scope_of(move) is program.scope_of(tie.statement)
        is_earlier = is_near and start(tie.statement) < start(move)
        return {""} if is_earlier and same_code(module, tie.owner) else set()
    cls = program.class_of(tie.statement)
    parts = submodules(program, module).items()
    return {
        path
        for part, path in parts
        if any(c.node is cls for c in (part.cls.lineage if part.cls else ()))
    }


def submodules(program: Program, module: ast.expr) -> dict[Model, str]:
    """A module and those that are its attributes, at any depth, each with its path."""
    found, queue = {}, [("", value) for value in program.values(module)]
    for path, value in queue:
        if isinstance(value, Model) and value not in found:
            found[value] = path
            queue += ((f"{path}.{name}", part) for name, part in value.attributes.items())
    return found


def always_holds(program: Program, tie: Tie) -> bool:
    scope = program.scope_of(tie.statement)
    is_run = identifier(scope) == "__init__" or not is_receiver(program, tie.owner)
    return is_run and not program.is_conditional(tie.statement, scope)


def other_ties(program: Program, module: ast.expr) -> Iterator[ast.stmt]:
    """Where a layer is given another's parameter, and no path from a moved model leads there."""
    files = scripts_with(program, [module])
    is_unknown = not submodules(program, module)  # its class is looked up by name, say
    for statement in _unfollowed_ties(program):
        scope = program.scope_of(statement)
        is_run = isinstance(scope, ast.Module) or program.callers(scope)
        if (is_run and program.file_of(statement) in files) or (
            is_unknown and program.class_of(statement)
        ):
            yield statement


@remembered
def _unfollowed_ties(program: Program) -> list[ast.stmt]:
    followed = {
        tie.statement
        for tie in ties(program)
        if any(paths_to(program, tie, *move) for move in module_moves(program).items())
    }
    return [s for s in map(program.statement_of, sharing(program)) if s not in followed]


def library_inside(program: Program, module: ast.expr) -> str | None:
    """A library that built the module or a part of it, and may have tied weights out of sight."""
    own = (part.cls for part in submodules(program, module) if part.cls)
    classes = {base.node for cls in own for base in cls.lineage}
    bases = (program.name_of(base) for cls in classes if cls in program for base in cls.bases)
    inside = (call for cls in classes if cls in program for call in program.within(cls, ast.Call))
    calls = (node for node in (*inputs_of(program, module), *inside) if isinstance(node, ast.Call))
    builders = (program.called(call) for call in calls if _makes_a_module(program, call))
    packages = (name.partition(".")[0] for name in (*bases, *builders))
    return min((p for p in packages if p and p not in _NEVER_TIE), default=None)


def _makes_a_module(program: Program, call: ast.Call) -> bool:
    target = assigned_to(program, call)
    if isinstance(target, ast.Attribute):  # a layer, if it is called
        return any(map(program.call_of, program.attributes(target.attr))) or is_module(
            program, call
        )
    uses = loads(program, target) if isinstance(target, ast.Name) else [call]
    return any(is_module(program, use) or use in module_moves(program).values() for use in uses)


def modules_moved_by_libraries(program: Program) -> Iterator[tuple[ast.expr, ast.expr | None]]:
    """Each module that a library takes from the CPU and does not tie again, and who takes it."""
    given: list[tuple[ast.expr, ast.expr | None]] = [
        (one, manager) for call, manager in preparations(program).items() for one in call.args
    ]
    for call in hugging_face_trainers(program):
        model = argument(call, 0, "model")
        own = (part.cls for part, path in submodules(program, model or call).items() if not path)
        bases = [
            program.name_of(b)
            for cls in own
            if cls
            for c in cls.lineage
            if c.node in program
            for b in c.node.bases
        ]
        if model and bases and not any(base.startswith("transformers.") for base in bases):
            given.append((model, None))  # it has no `tie_weights` for the trainer to call
    moved = [value for module in module_moves(program).values() for value in program.values(module)]
    for module, manager in given:
        is_moved = any(value in moved for value in program.values(module)) or any(
            call in module_moves(program)
            for function in program.callees(module)
            for call in program.within(function, ast.Call)
        )
        if is_module(program, module) and not is_moved:
            yield module, manager


def ties_by_library_after(program: Program, move: ast.Call) -> bool:
    """Whether `tie_weights()` of transformers follows the move."""
    rest = reach(program, program.rest_of(program.scope_of(move), move))
    return "tie_weights" in map(method_of, rest)


def runs_after(program: Program, statement: ast.stmt, move: ast.Call) -> bool:
    """Whether the program ties the weights, or ties them again, once they have moved."""
    rest = program.rest_of(program.scope_of(move), move)
    is_in_constructor = identifier(program.scope_of(statement)) == "__init__"
    return not is_in_constructor and statement in reach(program, rest)


def is_tied_after(program: Program, move: ast.Call, target: str, source: str) -> bool:
    """Whether `target = source`, or the reverse, already follows the move."""
    wanted = ast.parse(f"{target} = {source}\n{source} = {target}").body
    rest = program.rest_of(program.scope_of(move), move)
    return any(same_code(statement, tie) for statement in rest for tie in wanted)
