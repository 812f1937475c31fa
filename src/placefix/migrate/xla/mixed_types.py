"""Cast the operands that CUDA's autocast casts and XLA's does not, such as those of attention."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument
from placefix.training.dtypes import has_type_of, uses_autocast
from placefix.training.halves import is_full_precision
from placefix.training.program import Program

NAME = "mixed-types"
CONSEQUENCE = Consequence.CRASH

_ATTENTION = "torch.nn.functional.scaled_dot_product_attention"
_FLOAT32 = {
    "torch.nn.functional.grid_sample": ("input", "grid"),
    "torch.nn.functional.bilinear": ("input1", "input2"),
    "torch.cross": ("input", "other"),
    "torch.tensordot": ("a", "b"),
}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(_ATTENTION, *_FLOAT32) if uses_autocast(program) else ():
        draft, names = Draft(program, spelling, call), _FLOAT32.get(program.called(call))
        operands = (argument(call, n, name) for n, name in enumerate(names or ("query", "key")))
        value = argument(call, 2, "value")
        if names:
            odd = [one for one in operands if one and not is_full_precision(program, one)]
            cast = ".float()"
        else:
            odd = [
                one for one in operands if one and value and not has_type_of(program, one, value)
            ]
            cast = f".to({value.id}.dtype)" if isinstance(value, ast.Name) else ""
        for operand in odd if cast else ():
            draft.append(operand, cast)
        if odd:
            name = program.called_name(call)
            message = f"XLA's autocast does not cast for `{name}`, which raises on mixed types"
            yield draft.finding(message, "give its operands one type")
