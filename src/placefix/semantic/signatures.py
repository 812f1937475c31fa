"""The parameters of a function, and how the arguments of a call bind to them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Argument = TypeVar("Argument")


def positional_parameters(signature: ast.arguments) -> list[ast.arg]:
    return signature.posonlyargs + signature.args


def named_parameters(signature: ast.arguments) -> list[ast.arg]:
    """All but `*args` and `**kwargs`."""
    return signature.posonlyargs + signature.args + signature.kwonlyargs


def all_parameters(signature: ast.arguments) -> list[ast.arg]:
    return [*named_parameters(signature), *filter(None, (signature.vararg, signature.kwarg))]


def defaults(signature: ast.arguments) -> dict[ast.arg, ast.expr]:
    """Each optional parameter, and its default."""
    last_first = reversed(positional_parameters(signature))
    found = dict(zip(last_first, reversed(signature.defaults), strict=False))
    for parameter, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True):
        if default is not None:
            found[parameter] = default
    return found


@dataclass(frozen=True, slots=True)
class BoundArguments(Generic[Argument]):
    given: dict[ast.arg, Argument]
    extra_positional: Sequence[Argument]  # for `*args`
    extra_keywords: dict[str, Argument]  # for `**kwargs`


def accepts(signature: ast.arguments, positional: int, keywords: Iterable[str]) -> bool:
    """Whether a call with that many arguments, and these keywords, binds without an error."""
    found = bind(signature, range(positional), dict.fromkeys(keywords, positional))
    is_complete = {*found.given, *defaults(signature)}.issuperset(named_parameters(signature))
    has_surplus = (found.extra_positional and not signature.vararg) or (
        found.extra_keywords and not signature.kwarg
    )
    return is_complete and not has_surplus


def passed_in(
    call: ast.Call, signature: ast.arguments, *, has_receiver: bool = False
) -> Mapping[ast.arg, ast.expr]:
    """What a call writes for each parameter. Its callee stands for a method's receiver."""
    keywords = {one.arg or "": one.value for one in call.keywords}
    return bind(signature, [call.func] * has_receiver + call.args, keywords).given


def bind(
    signature: ast.arguments, positional: Sequence[Argument], keywords: Mapping[str, Argument]
) -> BoundArguments[Argument]:
    """Match arguments, as nodes or as values, to parameters. A method's receiver comes first."""
    given = dict(zip(positional_parameters(signature), positional, strict=False))
    extra_positional, extra_keywords = positional[len(given) :], dict(keywords)
    for parameter in signature.args + signature.kwonlyargs if keywords else ():
        if parameter not in given and parameter.arg in extra_keywords:
            given[parameter] = extra_keywords.pop(parameter.arg)
    return BoundArguments(given, extra_positional, extra_keywords)
