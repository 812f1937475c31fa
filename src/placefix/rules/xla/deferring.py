"""Leaving the values of reads on the device, for the steps that postpone them."""

from __future__ import annotations

import ast

from placefix.analysis.training.precision import uses_low_precision
from placefix.analysis.training.program import Program
from placefix.analysis.training.reads import Read, terms
from placefix.analysis.training.tensors import (
    is_backpropagated,
    is_full_precision,
    is_scalar,
    may_have_graph,
    number_type,
)
from placefix.rules.porting.draft import Draft


def detached(program: Program, tensor: ast.expr) -> str:
    """The suffix that cuts a tensor from its graph, if it can have one."""
    return ".detach()" if may_have_graph(program, tensor) else ""


def widened(program: Program, tensor: ast.expr) -> str:
    """The suffix that makes a tensor fit for arithmetic, if it can be bfloat16."""
    return (
        "" if not uses_low_precision(program) or is_full_precision(program, tensor) else ".float()"
    )


def leave_on_device(draft: Draft, value: ast.expr, *, exact: bool = True) -> None:
    """Turn arithmetic on reads into the same on scalar tensors.

    Without `exact`, a lone read keeps its precision, for an operation that widens it anyway.
    """
    program = draft.program
    for read in terms(program, value) or ():
        suffix = detached(program, read.tensor)
        if _is_cast(program, read):
            suffix += ".float()"
        elif exact or read.node is not value:
            suffix += widened(program, read.tensor)
        if not is_scalar(program, read.tensor) and not is_backpropagated(program, read.tensor):
            suffix += ".squeeze()"
        draft.keep(read.node, read.tensor, after=suffix)


def _is_cast(program: Program, read: Read) -> bool:
    is_float = program.called(read.node) == "builtins.float"
    return is_float and number_type(program, read.tensor) != "float"
