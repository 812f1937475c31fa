"""Which expressions may refer to one object, and where a step loop uses it."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from placefix.interpreter.definitions import Namespace
from placefix.interpreter.objects import Instance, Model
from placefix.semantic.nodes import start
from placefix.semantic.scopes import is_receiver, loads, parameter_of, variable_of
from placefix.training.loops import StepLoop, exits, is_periodic
from placefix.training.program import Program
from placefix.training.work import reach


class Access(NamedTuple):
    """`history.train["loss"]`: a variable, then attributes and constant keys."""

    root: ast.Name
    parts: tuple[str | tuple[object], ...]  # ("train", ("loss",))


def access_of(node: ast.AST) -> Access | None:
    match node:
        case ast.Name():
            return Access(node, ())
        case ast.Attribute(owner, name) if base := access_of(owner):
            return Access(base.root, (*base.parts, name))
        case ast.Subscript(owner, ast.Constant(key)) if base := access_of(owner):
            return Access(base.root, (*base.parts, (key,)))
    return None


def constant_prefix(node: ast.expr) -> ast.expr | None:
    """`self.sums`, in `self.sums[key].total`."""
    while not access_of(node) and isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node if access_of(node) else None


def may_alias(program: Program, first: ast.AST | None, second: ast.AST | None) -> bool:
    """Whether two nodes may be one variable, or one attribute of any two objects."""
    match first, second:
        case ast.Name() as one, ast.Name() as other:
            return variable_of(program, one) == variable_of(program, other)
        case ast.Attribute(_, name), ast.Attribute(_, other_name):
            return name == other_name
        case (ast.Name(name), ast.Attribute(owner, field)) | (
            ast.Attribute(owner, field),
            ast.Name(name),
        ):
            return name == field and Namespace in map(type, program.values(owner))
    return False


def touches(program: Program, nodes: Iterable[ast.AST], target: ast.expr) -> bool:
    """Whether any of the nodes may be this object or a part of it, under any name."""
    call_sites = _call_sites(program, target)
    return any(
        _overlaps(program, node, target)
        or (call_sites and not call_sites.isdisjoint(_call_sites(program, node)))
        for node in nodes
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
    )


def escapes_before(program: Program, target: ast.expr, loop: StepLoop) -> bool:
    """Whether the object was handed on before the loop, as a meter is to a progress display."""
    if not (access := access_of(target)):
        return True
    return not is_receiver(program, access.root) and any(
        start(use) < start(loop.node)
        and program.scope_of(use) is program.scope_of(loop.node)
        and not isinstance(program.parent[use], ast.Attribute | ast.Subscript)
        and not program.called(program.parent[use]).startswith(("builtins.", "numpy."))
        for use in loads(program, access.root)
    )


def other_code(program: Program, loop: StepLoop, apart: Collection[ast.AST]) -> Iterator[ast.AST]:
    """The largest subtrees of the loop that hold none of the statements `apart`."""
    stack = program.children[loop.node][::-1]
    while stack:
        if (node := stack.pop()) in apart:
            continue
        if isinstance(node, ast.With) or any(program.is_within(one, node) for one in apart):
            stack += reversed(program.children[node])
        else:
            yield node


def returns_of(program: Program, loop: StepLoop) -> list[ast.stmt]:
    return [early for early in exits(program, loop.node) if isinstance(early, ast.Return)]


def flush_points(
    program: Program, statement: ast.stmt, target: ast.expr, loop: StepLoop
) -> list[ast.stmt] | None:
    """Where in the loop the list that `statement` fills must be complete; None if at each step."""
    points = returns_of(program, loop)
    skipped = {statement, *points}

    def uses_it(root: ast.AST) -> bool:
        return touches(program, reach(program, [root], skipped.__contains__), target)

    if escapes_before(program, target, loop):
        return None
    for code in filter(uses_it, other_code(program, loop, [statement])):
        if not (isinstance(code, ast.If) and is_periodic(code)) or uses_it(code.test):
            return None
        points.append(code.body[0])
    return list(dict.fromkeys(points))


def _call_sites(program: Program, node: ast.expr) -> set[ast.AST]:
    if isinstance(node, ast.Name) and parameter_of(program, node):
        return set()  # it has the values of every call, and the argument tells which
    instances = (
        v for v in program.values(node) if isinstance(v, Instance) and not isinstance(v, Model)
    )
    return {instance.call_site.node for instance in instances if instance.call_site}


def _overlaps(program: Program, node: ast.expr, target: ast.expr) -> bool:
    """Whether `node` is a whole access, and one of the two is a prefix of the other."""
    parent, own, other = (
        program.parent[node],
        access_of(target),
        access_of(constant_prefix(node) or node),
    )
    is_method = isinstance(node, ast.Attribute) and program.call_of(node)
    is_prefix = access_of(parent) and not program.call_of(parent)
    if not (own and other) or is_method or is_prefix:
        return False
    is_bare_receiver = own.parts and not other.parts and is_receiver(program, own.root)
    if may_alias(program, own.root, other.root) and not is_bare_receiver:
        return all(a == b for a, b in zip(own.parts, other.parts, strict=False))
    # Another function has another name for the owner, but the same for the attribute.
    first = next((part for part in own.parts if isinstance(part, str)), None)
    if first is None or first not in other.parts:
        return False
    rests = (access.parts[access.parts.index(first) :] for access in (own, other))
    return all(a == b for a, b in zip(*rests, strict=False))
