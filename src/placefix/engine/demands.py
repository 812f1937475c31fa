"""What the new code of a fix needs from the program around it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import dedent

from placefix.model import changes as kinds
from placefix.model.changes import Change
from placefix.placement.habits import is_move
from placefix.semantic.definitions import names_bound, names_read
from placefix.semantic.nodes import constant, is_store, method_of, root_of

HOLE = "__kept__"  # stands for the existing code that a change builds around


@dataclass(frozen=True)
class NewCode:
    near: ast.expr | ast.stmt  # the existing node at which it runs
    tree: ast.Module
    is_after: bool = False

    @property
    def needs_a_gpu(self) -> bool:
        """Whether it has a `.cuda()` or a `"cuda"`, and no condition."""
        nodes = list(ast.walk(self.tree))
        names_one = (method_of(n) == "cuda" or str(constant(n)).startswith("cuda") for n in nodes)
        return any(names_one) and not any(isinstance(node, ast.IfExp | ast.If) for node in nodes)

    def paths(self) -> Iterator[ast.Name | ast.Attribute | ast.Subscript]:
        """The longest chains of attributes that it reads at once, and the items taken of them."""
        pending: list[ast.AST] = [self.tree]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(root_of(node), ast.Name):
                yield from [node] * isinstance(node.ctx, ast.Load)
            elif isinstance(node, ast.Subscript) and isinstance(root_of(node.value), ast.Name):
                yield node
                pending.append(node.slice)
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Subscript):
                yield from [node] * isinstance(root_of(node.value.value), ast.Name)
                pending.append(node.value)
            elif isinstance(node, ast.IfExp) and method_of(node.test) == "is_tensor":
                pending += node.test, node.orelse  # the other side has its own proof
            elif not isinstance(node, ast.Lambda | kinds.FunctionNode | ast.ClassDef):
                pending += ast.iter_child_nodes(node)


def new_code(change: Change) -> NewCode | None:
    match change:
        case kinds.AddKeyword(call=near, value=code) | kinds.Replace(node=near, code=code):
            return _parsed(near, code)
        case kinds.Append(node=near, suffix=suffix):
            return _parsed(near, HOLE + suffix)
        case kinds.Wrap(node=near) | kinds.ReplaceAround(outer=near):
            return _parsed(near, change.before + HOLE + change.after)
        case kinds.InsertStatement(neighbour=near, side=side, code=code):
            return _parsed(near, code, is_after=side == "after")
    return None


def names_provided(changes: Sequence[Change]) -> set[str]:
    """The variables that a fix itself defines, or gives another value."""
    provided = {HOLE}
    for change in changes:
        match change:
            case kinds.AddParameter(name=name):
                provided.add(name)
            case kinds.AddImport(module=module, name=member, alias=alias):
                provided.add(alias or member or module.partition(".")[0])
            case kinds.AddDefinition(code=code):
                provided |= names_bound(ast.parse(code))
        if written := new_code(change):
            provided |= names_bound(written.tree) - _moved_in_place(written.tree)
    return provided


def _moved_in_place(tree: ast.Module) -> set[str]:
    """The `x` of `x = x.to(device)`, which has to be there already."""
    moved: set[str] = set()
    for statement in tree.body:
        if isinstance(statement, ast.Assign) and is_move(statement):
            moved |= names_bound(statement.targets[0]).intersection(names_read(statement.value))
    return moved


def _parsed(near: ast.expr | ast.stmt, code: str, is_after: bool = False) -> NewCode | None:
    is_target = is_store(near) or (isinstance(near, ast.Tuple) and isinstance(near.ctx, ast.Store))
    try:
        statements = f"{code} = None" if is_target else dedent(code).strip()
        return NewCode(near, ast.parse(statements), is_after)
    except SyntaxError:  # a fragment, such as `*items`; the rewrite checks the whole result
        return None
