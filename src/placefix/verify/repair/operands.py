"""Finds out, in a run of its own, what the operands of each failing operation really are."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from placefix.engine.apply import apply_fixes
from placefix.interpreter.contexts import Snapshot
from placefix.model.changes import Wrap
from placefix.model.finding import Finding, Fix, Label
from placefix.placement.locate import operands_of
from placefix.semantic.nodes import is_store
from placefix.simulate.protocol import PROBE, Container, Leaf, Operand, Position
from placefix.source.file import SourceFile
from placefix.verify.process import Run

Site = tuple[ast.expr | ast.stmt, Snapshot]
TENSORS = frozenset({Leaf.ARRAY, Leaf.SCALAR})


@dataclass(frozen=True)
class Seen:
    """All the values that one expression had."""

    node: ast.expr
    values: Sequence[Operand]

    @property
    def container(self) -> Container | None:
        """None if it varies."""
        first, *others = {value.container for value in self.values}
        return None if others else first

    @property
    def leaves(self) -> set[Leaf]:
        return {leaf for value in self.values for leaf in value.leaves}

    @property
    def on_device(self) -> bool:
        return any(value.on_device for value in self.values)

    @property
    def on_host(self) -> bool:
        return any(value.on_host for value in self.values)

    @property
    def has_graph(self) -> bool:
        return any(value.has_graph for value in self.values)

    def comes_from(self, origin: Position) -> bool:
        line = Position(origin.path, origin.line)
        return any(line in value.host_origins for value in self.values)


def expressions_at(site: Site) -> Iterator[ast.expr]:
    """The operands, the callee, and the value that `a[i] = value` stores."""
    node, snapshot = site
    found = operands_of(node)
    if isinstance(node, ast.Call):
        found.append(node.func)
    elif is_store(node) and isinstance(snapshot.statement, ast.Assign):
        found.append(snapshot.statement.value)
    for one in found:
        one = one.value if isinstance(one, ast.Starred) else one
        if not (is_store(one) or isinstance(one, ast.Constant | ast.Slice)):
            yield one


def probe(
    sites: Iterable[Site], run_with: Callable[[Sequence[SourceFile]], Run]
) -> dict[ast.expr, Seen]:
    files, trees = dict[ast.expr, SourceFile](), dict[SourceFile, ast.Module]()
    for node, snapshot in sites:
        files |= dict.fromkeys(expressions_at((node, snapshot)), snapshot.file)
        trees[snapshot.file] = snapshot.context.module.source.tree
    wraps = (Wrap(files[node], node, f"{PROBE}({i}, ", ")") for i, node in enumerate(files))
    asks = [Finding("", Label(w.file.span(w.node), ""), "", fix=Fix((w,))) for w in wraps]
    operands = run_with(apply_fixes(asks, trees.__getitem__).files).record.operands if asks else {}
    return {node: Seen(node, operands[i]) for i, node in enumerate(files) if i in operands}
