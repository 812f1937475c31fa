"""The tensor types of `torch.cuda`, such as `torch.cuda.FloatTensor`, and their aliases."""

from __future__ import annotations

import ast
import re

from placefix.interpreter.values import External
from placefix.semantic.modules import is_main_guard
from placefix.semantic.nodes import constant, method_of, without_not
from placefix.training.backends import is_availability
from placefix.training.program import Program
from placefix.training.variables import definitions

_TENSOR_TYPE = re.compile(r"torch\.cuda\.(\w+)Tensor")


def possible_names(program: Program, node: ast.expr) -> list[str]:
    """The library names that an expression may stand for."""
    return [value.name for value in program.values(node) if type(value) is External]


def cuda_type(program: Program, node: ast.expr) -> str | None:
    """`Float`, if the expression may be `torch.cuda.FloatTensor` or that name as a string."""
    texts = (str(constant(source)) for source in definitions(program, node) or [node])
    matches = map(_TENSOR_TYPE.fullmatch, (*possible_names(program, node), *texts))
    return next((match[1] for match in matches if match), None)


def is_cuda_type_name(program: Program, node: ast.expr) -> bool:
    """Whether it is `torch.cuda.FloatTensor` itself, or the string in `x.type("...")`."""
    if isinstance(node, ast.Attribute):
        return program.name_of(node.value) == "torch.cuda" and bool(cuda_type(program, node))
    return method_of(program.parent[node]) == "type" and bool(cuda_type(program, node))


def is_type_alias(program: Program, node: ast.expr) -> bool:
    """Whether the type is kept or passed on, rather than used on the spot."""
    parent = program.parent[node]
    user = program.parent[parent] if isinstance(parent, ast.Tuple) else parent
    is_tested = program.called(user) == "builtins.isinstance"
    return not (program.call_of(node) or method_of(parent) == "type" or is_tested)


def follows_a_switch(program: Program, alias: ast.expr) -> bool:
    """Whether the user can choose another type even where there is an accelerator."""
    choices = (n for n in program.enclosing(alias) if isinstance(n, ast.If | ast.IfExp))
    tests = (without_not(choice.test)[0] for choice in choices if not is_main_guard(choice.test))
    sources = (source for test in tests for source in definitions(program, test) or [test])
    return not all(is_availability(program, source) for source in sources)
