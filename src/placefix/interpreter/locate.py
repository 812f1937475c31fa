"""From a position that a run or a traceback reports, to the analysis's node and scope there."""

from __future__ import annotations

import ast

from placefix.interpreter.causes import Cause, Mismatch
from placefix.interpreter.facts import Facts
from placefix.interpreter.frames import Snapshot
from placefix.interpreter.places import Origin
from placefix.interpreter.values import Constant, Placed, Plain
from placefix.source.file import Span


class Locator:
    """Needs the facts of a traced project."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.trees = {file.path: tree for file, tree in facts.trace.trees.items()}

    def find(self, span: Span) -> tuple[ast.expr | ast.stmt, Snapshot] | None:
        """The smallest expression that ends where the span does, and covers it."""
        tree = self.trees.get(span.file.path)
        found: ast.expr | ast.stmt | None = None
        statement = None
        for node in ast.walk(tree) if tree else ():  # outer nodes come first
            if isinstance(node, ast.expr | ast.stmt):
                own = span.file.span(node)
                if own.start <= span.start and span.end <= own.end:
                    statement = node if isinstance(node, ast.stmt) else statement
                    is_candidate = isinstance(node, ast.expr | ast.AugAssign)
                    found = node if is_candidate and own.end == span.end else found
        snapshots = self.facts.trace.snapshots.get(statement) if statement else None
        return (found, snapshots[0]) if found and snapshots else None

    def beginnings_at(self, node: ast.expr) -> list[Origin]:
        """The host values that begin at a node, in every context."""
        origins = (origin for seen in self.facts.observations for origin in seen.origins)
        return [origin for origin in origins if origin.node is node and not origin.sources]


def blamed_span(mismatch: Mismatch) -> Span:
    """Where the finding about a mismatch points."""
    culprit = mismatch.culprit
    if mismatch.cause is Cause.DISCARDED_MOVE and (move := culprit.discarded_move):
        return move.snapshot.file.span(move.call)
    return culprit.snapshot.file.span(culprit.node)


def operands_of(node: ast.AST) -> list[ast.expr]:
    """The expressions whose values an operation is given, with list displays opened up."""
    match node:
        case ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
            return [left, right]
        case ast.Compare(left=left, comparators=others):
            return [left, *others]
        case ast.Subscript(value=value, slice=index):
            parts = [value, index]
        case ast.Call(func=func, args=args, keywords=keywords):
            receiver = [func.value] if isinstance(func, ast.Attribute) else []
            parts = [*receiver, *args, *(keyword.value for keyword in keywords)]
        case _:
            return []
    return [item for part in parts for item in getattr(part, "elts", [part])]


def may_be_other_than_tensor(snapshot: Snapshot, code: str) -> bool:
    """Whether the source shows that, on a path that did not run, this is None or a number."""
    name = code.partition(".")[0].partition("[")[0]
    value = snapshot.variables.get(name)
    if name == code and isinstance(value, Constant | Plain):
        return True
    if isinstance(value, Placed) and not getattr(value, "certain", True):
        return True
    function = snapshot.frame.function
    if function is None:
        return False
    signature = function.node.args
    positional = signature.posonlyargs + signature.args
    optional = positional[len(positional) - len(signature.defaults) :]
    optional += (a for a, d in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if d)
    return any(parameter.arg == name for parameter in optional) or any(
        ast.unparse(tested) in (code, name) for tested in _tested_for_kind(function.node)
    )


def is_loop_variable(snapshot: Snapshot, node: ast.expr) -> bool:
    home = snapshot.frame.function.node if snapshot.frame.function else snapshot.frame.module.tree
    loops = (loop for loop in ast.walk(home) if isinstance(loop, ast.For | ast.comprehension))
    targets = (part for loop in loops for part in ast.walk(loop.target))
    return any(isinstance(part, ast.Name) and part.id == ast.unparse(node) for part in targets)


def _tested_for_kind(function: ast.AST) -> list[ast.expr]:
    tested = []
    for node in ast.walk(function):
        match node:
            case ast.Compare(left=left, comparators=[ast.Constant(value=None)]):
                tested.append(left)
            case ast.Call(func=ast.Name(id="isinstance") | ast.Attribute(attr="is_tensor")):
                tested += node.args[:1]
    return tested
