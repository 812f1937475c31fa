"""Statements that run later than they are written, with values that are computed in their place."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from placefix.interpreter.objects import Loader
from placefix.interpreter.values import Tensor
from placefix.semantic.caching import remembered
from placefix.semantic.nodes import is_store, same_code
from placefix.semantic.search import reachable
from placefix.torchapi.operations import OPERATIONS
from placefix.training.loops import StepLoop
from placefix.training.program import Program
from placefix.training.tensors import operation
from placefix.training.work import reach


class Captured(NamedTuple):
    value: ast.expr
    detach: bool = False
    clone: bool = False


@dataclass
class Capture:
    program: Program
    loop: StepLoop
    statements: Sequence[ast.stmt]
    captured: dict[str, Captured] = field(default_factory=dict)  # by the name it is given
    replaced: dict[ast.expr, str] = field(default_factory=dict)  # and where that name goes

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return [node for statement in self.statements for node in self.program.within(statement)]

    def add(self, new: Captured, name: str, replaced: ast.expr) -> bool:
        """Capture a value under a name, unless it has one; False if that would change the text."""
        if _is_echoed(self.program, replaced):
            return False
        same = (
            known
            for known, old in self.captured.items()
            if same_code(old.value, new.value)
            and old[1:] == new[1:]
            and _is_repeatable(self.program, new.value)
        )
        name = self.replaced[replaced] = next(same, name)
        self.captured[name] = new
        return True

    def stays_in_its_context(self) -> bool:
        """False if it would leave a `with` or a `try` of the step, such as that of a log file."""
        program, loop = self.program, self.loop.node
        first: list[ast.AST] = [self.statements[0]]

        def callers(site: ast.AST) -> Iterator[ast.AST]:
            calls = () if program.is_within(site, loop) else program.callers(program.scope_of(site))
            return (call for call in calls if call in run_by(program, self.loop))

        return not any(
            isinstance(outer, ast.Try | ast.With)
            and outer in run_by(program, self.loop)
            and not _only_sets_a_mode(program, outer)
            for site in reachable(first, callers)
            for outer in program.enclosing(site)
        )

    def can_be_indented(self) -> bool:
        """False if it has a triple-quoted string, which another indentation would change."""
        strings = (node for node in self.nodes if isinstance(node, ast.Constant))
        return not any(s.lineno != s.end_lineno and "\n" in str(s.value) for s in strings)

    def may_change(self, attribute: ast.Attribute) -> bool:
        # A library's object, such as a scheduler, changes in ways that cannot be seen.
        kinds = self.program.kinds(attribute.value)
        is_foreign = any(not kind.startswith(("argparse.", "types.")) for kind in kinds)
        return is_foreign or attribute.attr in _attributes_written(self.program, self.loop)


def has_fixed_length(program: Program, node: ast.expr) -> bool:
    match node:
        case ast.Attribute(_, "dataset"):
            return True
    return not {Loader, Tensor}.isdisjoint(map(type, program.values(node)))


@remembered
def run_by(program: Program, loop: StepLoop) -> set[ast.AST]:
    return set(reach(program, [loop.node]))


@remembered
def _attributes_written(program: Program, loop: StepLoop) -> set[str]:
    return {n.attr for n in run_by(program, loop) if isinstance(n, ast.Attribute) and is_store(n)}


def _is_echoed(program: Program, node: ast.expr) -> bool:
    """Whether it is in an `f"{x=}"`, which the tree does not tell from `f"x={x!r}"`."""
    for outer in program.enclosing(node):
        if isinstance(outer, ast.FormattedValue):
            span = program.file_of(node).span(outer.value)
            return span.file.text[span.end :].lstrip(" )").startswith("=")
    return False


def _only_sets_a_mode(program: Program, statement: ast.Try | ast.With) -> bool:
    """`with torch.no_grad():` and its like, which mean nothing to a value that is computed."""
    return isinstance(statement, ast.With) and all(
        program.called(item.context_expr).startswith(("torch.", "contextlib.nullcontext"))
        for item in statement.items
    )


def _is_repeatable(program: Program, node: ast.expr) -> bool:
    """Whether it gives the same twice in a row, which `next(counter)` and `time()` do not."""
    return all(
        program.called(call) == "builtins.len"
        or ((name := operation(program, call)[0]) in OPERATIONS and not OPERATIONS[name].is_random)
        for call in program.within(node, ast.Call)
    )
