"""Splitting a report into what must be computed now, and what can run after the sync."""

from __future__ import annotations

import ast
import keyword
from dataclasses import dataclass, field

from placefix.analysis.training.loops import LOOPS, StepLoop
from placefix.analysis.training.program import Program, in_order, method_of, receiver_of, remembered
from placefix.analysis.training.reads import reads
from placefix.analysis.training.reports import channel
from placefix.analysis.training.tensors import is_on_device
from placefix.analysis.training.variables import COMPREHENSIONS, fresh_name, stores
from placefix.analysis.training.work import reach
from placefix.analysis.values import Loader, Tensor

_PURE = {"len", "int", "float", "str", "round", "min", "max", "abs", "format", "dict"}


@dataclass
class Closure:
    """The parameters of a function that runs `statements`, and the arguments for them."""

    program: Program
    loop: StepLoop
    statements: list[ast.stmt]
    arguments: dict[str, str] = field(default_factory=dict)
    renamed: dict[ast.expr, str] = field(default_factory=dict)  # computed now, and passed

    def split(self) -> bool:
        """Fill in the arguments; False if something would be computed that now is not."""
        for statement in self.statements:
            assert isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
            call = statement.value
            names = (node for node in ast.walk(call.func) if isinstance(node, ast.Name))
            for name in names:
                if any(
                    self.program.is_within(s, self.loop.node) for s in stores(self.program, name)
                ):
                    return False  # a file that is opened in the loop is closed by then
                self._visit(name)
            if not all(self._visit(part) for part in (*call.args, *call.keywords)):
                return False
        return True

    def _visit(self, node: ast.AST) -> bool:
        program = self.program
        if read := reads(program).get(node):
            return self._pass(read.tensor)
        if isinstance(node, ast.Name):
            return not self._changes(node) or self._pass(node)
        if isinstance(node, ast.expr) and not self._can_run_later(node):
            has_reads = any(inner in reads(program) for inner in ast.walk(node))
            if not has_reads:
                return self._pass(node)
            if not program.called(node).startswith(("numpy.", "math.")):
                return False
        return all(self._visit(child) for child in ast.iter_child_nodes(node))

    def _can_run_later(self, node: ast.expr) -> bool:
        program = self.program
        if is_on_device(program, node) or isinstance(node, (*COMPREHENSIONS, ast.NamedExpr)):
            return False
        match node:
            case ast.Call(_, [sized]) if program.called(node) == "builtins.len":
                is_fixed = {Loader, Tensor}.intersection(map(type, program.values(sized)))
                return bool(is_fixed) or getattr(sized, "attr", "") == "dataset"
            case ast.Call():
                package, _, name = program.called(node).rpartition(".")
                is_pure = package == "math" or (package == "builtins" and name in _PURE)
                return is_pure or method_of(node) in ("format", "size")
            case ast.Attribute(_, name):
                return name not in _written_in(program, self.loop) and name != "n"
            case ast.Subscript(whole):
                return getattr(whole, "attr", "") == "shape"
        return True

    def _changes(self, name: ast.Name) -> bool:
        """Whether the variable is bound in this loop or in one around it."""
        loops = [self.loop.node, *self.program.enclosing(self.loop.node)]
        outermost = [loop for loop in loops if isinstance(loop, LOOPS)][-1]
        scope = self.program.scope_of(name)
        return any(
            self.program.is_within(store, outermost) or self.program.scope_of(store) is not scope
            for store in stores(self.program, name)
            if self.program.is_within(store, outermost)
            or not isinstance(self.program.scope_of(store), ast.Module)
        )

    def _pass(self, node: ast.expr) -> bool:
        program = self.program
        code = program.code(node)
        if self._is_updated_later(node):
            code += ".clone()"
        if isinstance(node, ast.Name):
            self.arguments[node.id] = code
            return True
        if program.is_conditional(node, program.statement_of(node)) or "\n" in code:
            return False
        known = (name for name, given in self.arguments.items() if given == code)
        used = {n.id for s in self.statements for n in ast.walk(s) if isinstance(n, ast.Name)}
        name = next(known, None) or fresh_name({*used, *self.arguments}, *self._wishes(node))
        self.arguments[name], self.renamed[node] = code, name
        return True

    def _is_updated_later(self, node: ast.expr) -> bool:
        """A closure holds the tensor itself, and would see a later change made in place."""
        rest = self.program.rest_of(self.loop.node, self.statements[-1])
        wanted = getattr(node, "id", getattr(node, "attr", None))
        for later in reach(self.program, rest) if is_on_device(self.program, node) else ():
            method = method_of(later)
            changed = receiver_of(later, method) if method.endswith("_") else None
            changed = later.target if isinstance(later, ast.AugAssign) else changed
            if wanted and getattr(changed, "id", getattr(changed, "attr", None)) == wanted:
                return True
        return False

    def _wishes(self, node: ast.expr) -> list[str]:
        named = (n for n in self.program.enclosing(node) if isinstance(n, ast.keyword))
        wishes = [option.arg for option in named if option.arg and option.arg != "end"]
        match node:
            case ast.Attribute(ast.Name(owner), name):
                wishes += [name] if owner == "self" else [f"{owner}_{name}"]
            case ast.Subscript(_, ast.Constant(str(key))) if key.isidentifier():
                wishes.append(key)
            case ast.Call(ast.Attribute(ast.Name(owner), name)):
                wishes.append("now" if owner == "time" else f"{owner}_{name}")
        return [*(wish for wish in wishes if not keyword.iskeyword(wish)), "value"]

    def body(self) -> list[str]:
        """The statements, with a parameter in place of each part that is computed now."""
        lines = []
        for statement in self.statements:
            file = self.program.file_of(statement)
            whole = file.span(statement)
            text = whole.text
            parts = [node for node in in_order(statement) if node in self.renamed]
            for node in sorted(parts, key=lambda part: -file.span(part).start):
                span = file.span(node)
                text = (
                    text[: span.start - whole.start]
                    + self.renamed[node]
                    + text[span.end - whole.start :]
                )
            first, *others = text.replace("\r\n", "\n").split("\n")
            lines += [
                first,
                *(
                    line[statement.col_offset :] if line[: statement.col_offset].isspace() else line
                    for line in others
                ),
            ]
        return lines

    def is_overtaken(self, postponed: set[ast.AST]) -> bool:
        """Whether the rest of the iteration writes to the same place first."""
        program = self.program
        own = {
            channel(program, getattr(statement, "value", statement))
            for statement in self.statements
        }
        rest = program.rest_of(self.loop.node, self.statements[-1])
        later = reach(program, rest, postponed.__contains__)
        return any(
            channel(program, node) in own
            or isinstance(node, ast.Raise)
            or program.called(node) in ("sys.exit", "builtins.exit")
            for node in later
        )


@remembered
def _written_in(program: Program, loop: StepLoop) -> set[str]:
    nodes = reach(program, [loop.node])
    return {n.attr for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)}
