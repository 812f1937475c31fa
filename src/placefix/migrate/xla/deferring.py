"""Code that leaves values on the device, for the steps that defer reads."""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping
from typing import Literal

from placefix.migrate.common.draft import Draft
from placefix.training.captures import Capture
from placefix.training.collections import ranks_of
from placefix.training.halves import is_full_precision
from placefix.training.precision import uses_low_precision
from placefix.training.program import Program
from placefix.training.reads import terms
from placefix.training.tensors import (
    Number,
    is_backpropagated,
    is_fresh,
    is_scalar,
    may_have_graph,
    number_type,
)

WAITS = "this waits for the device at every step"


def detached(program: Program, tensor: ast.expr) -> str:
    """The suffix that cuts a tensor from its graph, if it can have one."""
    return ".detach()" if may_have_graph(program, tensor) else ""


def widened(program: Program, tensor: ast.expr) -> str:
    """The suffix that makes a tensor fit for arithmetic, if it can be bfloat16."""
    is_narrow = uses_low_precision(program) and not is_full_precision(program, tensor)
    return ".float()" if is_narrow else ""


def kept(program: Program, tensor: ast.expr) -> str:
    """The suffix that makes a tensor safe to keep: a read copied it, and `.detach()` does not."""
    return detached(program, tensor) + ("" if is_fresh(program, tensor) else ".clone()")


def leave_on_device(
    draft: Draft, value: ast.expr, *, exact: bool = True, lasting: bool = True
) -> None:
    """Turn arithmetic on reads into the same on scalar tensors.

    Without `exact`, a lone read keeps its precision, for an operation that widens it anyway.
    Without `lasting`, it is used at once and so needs no copy.
    """
    program = draft.program
    for read in terms(program, value) or ():
        tensor, is_alone = read.tensor, read.node is value
        suffix = kept(program, tensor) if is_alone and lasting else detached(program, tensor)
        if (
            program.called(read.node) == "builtins.float"
            and number_type(program, tensor) != "float"
        ):
            suffix += ".float()"
        elif exact or not is_alone:
            suffix += widened(program, tensor)
        has_rank = any(ranks_of(program, tensor))
        if has_rank or not (is_scalar(program, tensor) or is_backpropagated(program, tensor)):
            suffix += ".squeeze()"
        draft.keep(read.node, tensor, after=suffix)


def zero(draft: Draft, near: ast.AST, kind: Number, value: object = 0) -> str:
    """Code for the scalar tensor that a sum starts from."""
    dtype = draft.spell("dtype=torch.long, ") if kind == "integer" else ""
    function = f"full((), {value}" if value else "zeros(()"
    return draft.spell("torch.{}, {}device={})", function, dtype, draft.device(near))


def insert_sync(draft: Draft, side: Literal["before", "after"], neighbour: ast.stmt) -> None:
    draft.insert(side, neighbour, draft.spell("torch_xla.sync()", near=neighbour))


def as_tuple(parts: Collection[str]) -> str:
    return f"({', '.join(parts)}{',' * (len(parts) == 1)})"


def captured_values(capture: Capture) -> str:
    """Code for the tuple of what is computed in the place of the statements."""
    parts = []
    for value, detach, clone in capture.captured.values():
        code, suffix = capture.program.code(value), ".detach()" * detach + ".clone()" * clone
        code = ast.unparse(value) if "\n" in code else code
        is_compound = isinstance(value, ast.BinOp | ast.Compare | ast.UnaryOp | ast.IfExp)
        parts.append((f"({code})" if suffix and is_compound else code) + suffix)
    return as_tuple(parts)


def block(header: str, capture: Capture) -> str:
    """The statements under a header, with a name in the place of each captured value."""
    lines = [header]
    for statement in capture.statements:
        file = capture.program.file_of(statement)
        whole = file.span(statement)
        text = whole.text
        spans = ((file.span(node), name) for node, name in capture.replaced.items())
        for span, name in sorted(spans, key=lambda pair: -pair[0].start):
            if whole.start <= span.start < whole.end:
                text = text[: span.start - whole.start] + name + text[span.end - whole.start :]
        lines += dedented(text, statement)
    return "\n    ".join(lines)


def copies(draft: Draft, variables: Mapping[str, ast.expr]) -> str:
    """A statement that puts a copy on the CPU into each of these variables."""
    names = ", ".join(variables)
    match [*variables.values()]:
        case [tensor]:
            return f"{names} = {names}{detached(draft.program, tensor)}.cpu()"
    return draft.spell("{0} = to_host({0})", names)


def dedented(text: str, statement: ast.stmt) -> list[str]:
    """The lines of a statement's text, as they would be at the left margin."""
    indent, lines = statement.col_offset, text.replace("\r\n", "\n").split("\n")
    return [line[indent:] if line[:indent].isspace() else line for line in lines]
