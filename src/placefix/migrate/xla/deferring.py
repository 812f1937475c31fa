"""Leaving the values of reads on the device, for the steps that postpone them."""

from __future__ import annotations

import ast

from placefix.migrate.common.draft import Draft
from placefix.training.precision import uses_low_precision
from placefix.training.program import Program
from placefix.training.reads import Read, terms
from placefix.training.tensors import (
    is_backpropagated,
    is_fresh,
    is_full_precision,
    is_scalar,
    may_have_graph,
    number_type,
)


def detached(program: Program, tensor: ast.expr) -> str:
    """The suffix that cuts a tensor from its graph, if it can have one."""
    return ".detach()" if may_have_graph(program, tensor) else ""


def widened(program: Program, tensor: ast.expr) -> str:
    """The suffix that makes a tensor fit for arithmetic, if it can be bfloat16."""
    return (
        "" if not uses_low_precision(program) or is_full_precision(program, tensor) else ".float()"
    )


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
        if _is_cast(program, read):
            suffix += ".float()"
        elif exact or not is_alone:
            suffix += widened(program, tensor)
        has_rank = any(getattr(known, "rank", None) for known in program.values(tensor))
        if has_rank or not (is_scalar(program, tensor) or is_backpropagated(program, tensor)):
            suffix += ".squeeze()"
        draft.keep(read.node, tensor, after=suffix)


def _is_cast(program: Program, read: Read) -> bool:
    is_float = program.called(read.node) == "builtins.float"
    return is_float and number_type(program, read.tensor) != "float"
