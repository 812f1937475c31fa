"""Where a loop looks at an object that is to be filled later than the program says."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator

from placefix.interpreter.values import Instance
from placefix.semantic.nodes import constant, start
from placefix.semantic.scopes import loads, parameter_of, variable_of
from placefix.training.loops import StepLoop, exits, is_periodic
from placefix.training.program import Program
from placefix.training.work import reach


def root_of(node: ast.expr) -> ast.Name | None:
    """`history`, in `history.train["loss"]`; None if a key can change."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Constant):
            return None
        node = node.value
    return node if isinstance(node, ast.Name) else None


def fixed_part(node: ast.expr) -> ast.expr | None:
    """`self.sums`, in `self.sums[key].total`."""
    while not root_of(node) and isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node if root_of(node) else None


def touches(program: Program, nodes: Iterable[ast.AST], into: ast.expr) -> bool:
    """Whether any of these nodes may be the object, under this name or another."""
    call_sites = _call_sites(program, into)
    return any(
        _may_be(program, node, into)
        or (call_sites and not call_sites.isdisjoint(_call_sites(program, node)))
        for node in nodes
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
    )


def has_an_alias(program: Program, into: ast.expr, loop: StepLoop) -> bool:
    """Whether the object was put into another, as a meter is into a progress display."""
    root = root_of(into)
    earlier = (use for use in loads(program, root) if start(use) < start(loop.node)) if root else ()
    return root is None or any(
        root.id != "self"
        and not isinstance(program.parent[use], ast.Attribute | ast.Subscript)
        and not program.called(program.parent[use]).startswith(("builtins.", "numpy."))
        and program.scope_of(use) is program.scope_of(loop.node)
        for use in earlier
    )


def pieces(program: Program, loop: StepLoop, apart: Collection[ast.AST]) -> Iterator[ast.AST]:
    """The loop's code apart from some statements, in pieces that are as large as can be."""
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


def interruptions(
    program: Program, statement: ast.stmt, into: ast.expr, loop: StepLoop
) -> list[ast.stmt] | None:
    """The few places where what `statement` fills must be complete; None if at all times."""
    places = returns_of(program, loop)
    apart = {statement, *places}

    def looks(root: ast.AST) -> bool:
        return touches(program, reach(program, [root], apart.__contains__), into)

    if has_an_alias(program, into, loop):
        return None
    for piece in filter(looks, pieces(program, loop, [statement])):
        if not (isinstance(piece, ast.If) and is_periodic(piece)) or looks(piece.test):
            return None
        places.append(piece.body[0])
    return list(dict.fromkeys(places))


def _call_sites(program: Program, node: ast.expr) -> set[ast.AST]:
    if isinstance(node, ast.Name) and parameter_of(program, node):
        return set()  # it has the values of every call, and the argument tells which
    instances = (v for v in program.values(node) if type(v) is Instance and not v.is_module)
    return {instance.call_site.node for instance in instances if instance.call_site}


def _path(node: ast.expr) -> list[object]:
    """The attributes and keys after the root."""
    match node:
        case ast.Attribute(owner, name):
            return [*_path(owner), f".{name}"]
        case ast.Subscript(owner, key):
            return [*_path(owner), constant(key)]
    return []


def _may_be(program: Program, node: ast.expr, into: ast.expr) -> bool:
    """Whether a whole path, such as `self.history["loss"]`, overlaps that of `into`."""
    parent, root = program.parent[node], root_of(into)
    is_method = getattr(program.parent.get(parent), "func", None) is parent
    is_owner = isinstance(parent, ast.Attribute | ast.Subscript) and parent.value is node
    if is_owner and isinstance(parent, ast.expr) and root_of(parent) and not is_method:
        return False
    if getattr(parent, "func", None) is node and isinstance(node, ast.Attribute):
        return False  # a method: its receiver decides
    own, other, other_root = _path(into), _path(node), root_of(node)
    is_same_root = (
        root and other_root and variable_of(program, root) == variable_of(program, other_root)
    )
    if is_same_root and (other or not own or getattr(root, "id", "") != "self"):
        return all(a == b for a, b in zip(own, other, strict=False))
    # Another function has another name for the owner, but the same for the attribute.
    first = next((part for part in own if str(part).startswith(".")), None)
    if first is None or first not in other:
        return False
    rests = own[own.index(first) :], other[other.index(first) :]
    return all(a == b for a, b in zip(*rests, strict=False))
