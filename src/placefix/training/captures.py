"""Running statements later than they are written, with values that are computed in their place."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from keyword import iskeyword

from placefix.interpreter.values import Loader, Tensor
from placefix.semantic.caching import remembered
from placefix.semantic.nodes import constant
from placefix.training.loops import StepLoop
from placefix.training.program import Program
from placefix.training.work import reach


@dataclass
class Capture:
    program: Program
    loop: StepLoop
    statements: Sequence[ast.stmt]
    arguments: dict[str, str] = field(default_factory=dict)  # the code for each captured name
    renamed: dict[ast.expr, str] = field(default_factory=dict)

    @property
    def given(self) -> str:
        """The arguments, as a tuple."""
        return f"({', '.join(self.arguments.values())}{',' * (len(self.arguments) == 1)})"

    def lines(self) -> list[str]:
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

    def code(self, node: ast.expr, suffix: str) -> str:
        is_compound = isinstance(node, ast.BinOp | ast.Compare | ast.UnaryOp | ast.IfExp)
        code = self.program.code(node)
        return (f"({code})" if suffix and is_compound else code) + suffix

    def name_of(self, code: str) -> str | None:
        """The name under which the same code is captured already."""
        return next((name for name, given in self.arguments.items() if given == code), None)

    def may_change(self, attribute: ast.Attribute) -> bool:
        # A library's object, such as a scheduler, changes in ways that cannot be seen.
        kinds = self.program.kinds(attribute.value)
        is_foreign = any(not kind.startswith(("argparse.", "types.")) for kind in kinds)
        return is_foreign or attribute.attr in _written_by(self.program, self.loop)

    def wishes(self, node: ast.expr) -> list[str]:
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
            case ast.Name(name):
                wishes.append(name)
            case ast.Subscript(_, ast.Constant(str(key))):
                wishes.append(key)
            case ast.Call(ast.Name(name), [ast.Name(subject)]):
                wishes.append(f"{subject}_{name}")
            case ast.Call(ast.Attribute(ast.Name("torch" | "F"), name)):
                wishes.append(name)
            case ast.Call(ast.Attribute(ast.Name(owner), name)):
                wishes.append("now" if owner == "time" else f"{owner}_{name}")
        return [*(wish for wish in wishes if wish.isidentifier() and not iskeyword(wish)), "value"]


def has_fixed_length(program: Program, node: ast.expr) -> bool:
    is_fixed = {Loader, Tensor}.intersection(map(type, program.values(node)))
    return bool(is_fixed) or getattr(node, "attr", "") == "dataset"


def is_namesake(first: ast.AST | None, second: ast.AST) -> bool:
    """Whether two nodes may be one variable or attribute."""
    names = [getattr(node, "id", getattr(node, "attr", None)) for node in (first, second)]
    return names[0] is not None and names[0] == names[1]


@remembered
def run_by(program: Program, loop: StepLoop) -> set[ast.AST]:
    return set(reach(program, [loop.node]))


@remembered
def _written_by(program: Program, loop: StepLoop) -> set[str]:
    nodes = run_by(program, loop)
    return {n.attr for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)}
