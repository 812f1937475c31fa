"""Splitting a report into what must be computed now, and what can run after the sync."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from keyword import iskeyword

from placefix.analysis import values
from placefix.analysis.training.loops import StepLoop, rest_of_step
from placefix.analysis.training.program import Program, constant, method_of, receiver_of, remembered
from placefix.analysis.training.reads import reads
from placefix.analysis.training.reports import channel
from placefix.analysis.training.tensors import is_fresh, is_on_device, may_have_graph
from placefix.analysis.training.variables import COMPREHENSIONS, fresh_name, stores
from placefix.analysis.training.work import Work, reach, work_in
from placefix.analysis.values import Loader, Tensor
from placefix.model.changes import FunctionNode

_PURE = {"len", "int", "float", "str", "round", "min", "max", "abs", "format", "dict"}
_EXITS = ("sys.exit", "builtins.exit", "builtins.quit")


@dataclass
class Closure:
    """The parameters of a function that runs `statements`, and the arguments for them."""

    program: Program
    loop: StepLoop
    statements: Sequence[ast.Expr | ast.AugAssign]
    outlives_step: bool = False  # it runs after the loop, rather than at the next sync
    arguments: dict[str, str] = field(default_factory=dict)
    renamed: dict[ast.expr, str] = field(default_factory=dict)  # computed now, and passed

    @property
    def anchor(self) -> ast.stmt:
        """What to define the function before: a loop, or a step function's body."""
        program, first = self.program, self.statements[0]
        if not program.is_within(first, self.loop.node):
            function = program.scope_of(first)
            assert isinstance(function, FunctionNode)
            return function.body[0]
        loops = [n for n in program.enclosing(first) if isinstance(n, ast.For | ast.While)]
        return next(n for n in loops if n is self.loop.node) if self.outlives_step else loops[-1]

    def split(self) -> bool:
        """Fill in the arguments; False if the report could come out differently."""
        for statement in self.statements:
            match statement:
                case ast.Expr(ast.Call(subject, given, options)):
                    parts: list[ast.AST] = [*given, *options]
                case ast.AugAssign(subject, _, term):
                    parts = [term]
            keys = [node.slice for node in ast.walk(subject) if isinstance(node, ast.Subscript)]
            for name in (node for node in ast.walk(subject) if isinstance(node, ast.Name)):
                if any(self.program.is_within(name, key) for key in keys):
                    continue
                bindings = stores(self.program, name)
                if any(binding in _run_by(self.program, self.loop) for binding in bindings):
                    return False  # a file that is opened within a step is closed by then
                if self._changes(name):
                    self._pass(name)
            if not all(map(self._visit, (*keys, *parts))):
                return False
        return True

    @property
    def given(self) -> str:
        """The arguments, as a tuple."""
        return f"({', '.join(self.arguments.values())}{',' * (len(self.arguments) == 1)})"

    def definition(self, name: str) -> str:
        return "\n    ".join([f"def {name}({', '.join(self.arguments)}):", *self._body()])

    def is_overtaken(self, postponed: set[ast.AST]) -> bool:
        """Whether the rest of the step writes to the same place first, or ends the program."""
        program = self.program
        own = {channel(program, statement.value) for statement in self.statements}
        return any(
            channel(program, node) in own
            or isinstance(node, ast.Raise)
            or program.called(node) in _EXITS
            for node in reach(program, self._rest(), postponed.__contains__)
        )

    def _body(self) -> list[str]:
        """The lines of the statements, with a parameter for each part that is computed now."""
        lines = []
        for statement in self.statements:
            file, indent = self.program.file_of(statement), statement.col_offset
            whole = file.span(statement)
            text = whole.text
            spans = ((file.span(node), name) for node, name in self.renamed.items())
            for span, name in sorted(spans, key=lambda pair: -pair[0].start):
                if whole.start <= span.start < whole.end:
                    text = text[: span.start - whole.start] + name + text[span.end - whole.start :]
            for line in text.replace("\r\n", "\n").split("\n"):
                lines.append(line[indent:] if line[:indent].isspace() else line)
        return lines

    def _rest(self) -> list[ast.stmt]:
        return rest_of_step(self.program, self.statements[-1], self.loop)

    def _visit(self, node: ast.AST) -> bool:
        program = self.program
        if read := reads(program).get(node):
            return read.form != "object" and self._pass(read.tensor)
        if isinstance(node, ast.Name):
            is_container = {values.Mapping, values.Sequence}.intersection(
                map(type, program.values(node))
            )
            later = reach(program, self._rest())
            if is_container and (self.outlives_step or any(_is_same(n, node) for n in later)):
                return False
            return not self._changes(node) or self._pass(node)
        if isinstance(node, ast.expr) and not self._can_run_later(node):
            if not any(inner in reads(program) for inner in ast.walk(node)):
                return self._pass(node)
            if not program.called(node).startswith("numpy."):
                return False
        return all(self._visit(child) for child in ast.iter_child_nodes(node))

    def _can_run_later(self, node: ast.expr) -> bool:
        program = self.program
        if is_on_device(program, node) or isinstance(node, (*COMPREHENSIONS, ast.NamedExpr)):
            return False
        has_reads = any(inner in reads(program) for inner in ast.walk(node))
        if self.outlives_step and isinstance(node, ast.Call | ast.Subscript) and not has_reads:
            return False  # `len(x)` must not keep every batch alive
        match node:
            case ast.Call(_, [sized]) if program.called(node) == "builtins.len":
                is_fixed = {Loader, Tensor}.intersection(map(type, program.values(sized)))
                return bool(is_fixed) or getattr(sized, "attr", "") == "dataset"
            case ast.Call():
                package, _, name = program.called(node).rpartition(".")
                is_pure = package == "math" or (package == "builtins" and name in _PURE)
                return is_pure or method_of(node) in ("format", "size")
            case ast.Attribute(owner, name):
                # A library's object, such as a scheduler, changes in ways that cannot be seen.
                is_foreign = any(not kind.startswith("argparse.") for kind in program.kinds(owner))
                return not is_foreign and name not in _written_by(program, self.loop)
            case ast.Subscript(whole):
                return getattr(whole, "attr", "") == "shape"
        return True

    def _changes(self, name: ast.Name) -> bool:
        """Whether the variable may be bound again after the function is defined."""
        program = self.program
        bindings = stores(program, name)
        return any(
            program.is_within(binding, self.anchor) or binding in _run_by(program, self.loop)
            for binding in bindings
        )

    def _pass(self, node: ast.expr) -> bool:
        program = self.program
        suffix = ""
        if self.outlives_step and is_on_device(program, node):
            suffix = ".detach()" * may_have_graph(program, node)
            suffix += ".clone()" * (not is_fresh(program, node))
        elif self._is_updated_later(node):
            suffix = ".clone()"
        is_compound = isinstance(node, ast.BinOp | ast.Compare | ast.UnaryOp | ast.IfExp)
        code = f"({program.code(node)})" if suffix and is_compound else program.code(node)
        code += suffix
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
        program = self.program
        if not is_on_device(program, node) or is_fresh(program, node):
            return False
        return bool(work_in(program, self._rest()) & Work.DEVICE) and not self._is_only_rebound(
            node
        )

    def _is_only_rebound(self, node: ast.expr) -> bool:
        """Whether it is a running figure that the rest of the step does not add to."""
        run = (n.target for n in _run_by(self.program, self.loop) if isinstance(n, ast.AugAssign))
        later = reach(self.program, self._rest())
        changed = (getattr(n, "target", None) or receiver_of(n, "zero_") for n in later)
        return any(_is_same(n, node) for n in run) and not any(_is_same(n, node) for n in changed)

    def _wishes(self, node: ast.expr) -> list[str]:
        named = (n for n in self.program.enclosing(node) if isinstance(n, ast.keyword))
        wishes = [option.arg for option in named if option.arg and option.arg != "end"]
        for inner in (node, *self.program.enclosing(node)):
            if isinstance(table := self.program.parent[inner], ast.Dict) and inner in table.values:
                wishes.insert(0, str(constant(table.keys[table.values.index(inner)])))
        match node:
            case ast.Attribute(ast.Name(owner), name) if owner != "self":
                wishes.append(f"{owner}_{name}")
            case ast.Attribute(_, name):
                wishes.append(name)
            case ast.Subscript(_, ast.Constant(str(key))):
                wishes.append(key)
            case ast.Call(ast.Name(name), [ast.Name(subject)]):
                wishes.append(f"{subject}_{name}")
            case ast.Call(ast.Attribute(ast.Name(owner), name)):
                wishes.append("now" if owner == "time" else f"{owner}_{name}")
        return [*(wish for wish in wishes if wish.isidentifier() and not iskeyword(wish)), "value"]


def _is_same(first: ast.AST | None, second: ast.AST) -> bool:
    """Whether two nodes may be one variable or attribute."""
    names = [getattr(node, "id", getattr(node, "attr", None)) for node in (first, second)]
    return names[0] is not None and names[0] == names[1]


@remembered
def _run_by(program: Program, loop: StepLoop) -> set[ast.AST]:
    return set(reach(program, [loop.node]))


@remembered
def _written_by(program: Program, loop: StepLoop) -> set[str]:
    nodes = _run_by(program, loop)
    return {n.attr for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)}
