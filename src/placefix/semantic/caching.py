"""Decorators that compute a fact about a program once, and keep it as long as the program."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from placefix.semantic.syntax import Syntax


class Remembers(Protocol):
    _cache: dict[Any, Any]


Model = TypeVar("Model", bound=Syntax)
Owner = TypeVar("Owner", bound=Remembers)
Node = TypeVar("Node", bound=ast.AST)
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_DEEPEST = 40  # definitions that are followed in a row


def remembered(
    compute: Callable[Concatenate[Owner, Arguments], Result],
) -> Callable[Concatenate[Owner, Arguments], Result]:
    @wraps(compute)
    def recall(owner: Owner, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        key = (compute, args, *kwargs.items())
        if key not in owner._cache:
            owner._cache[key] = compute(owner, *args, **kwargs)
        result: Result = owner._cache[key]
        return result

    return recall


def per_tree(
    compute: Callable[Concatenate[Syntax, ast.Module, Arguments], Result],
) -> Callable[Concatenate[Syntax, ast.Module, Arguments], Result]:
    """Like `remembered`, for a fact of one tree's syntax: an edit of another file keeps it."""

    @wraps(compute)
    def recall(
        syntax: Syntax, tree: ast.Module, /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        key, cache = (compute, args, *kwargs.items()), syntax._indices[tree]._cache
        if key not in cache:
            cache[key] = compute(syntax, tree, *args, **kwargs)
        result: Result = cache[key]
        return result

    return recall


def inferred(
    unknown: Any,
) -> Callable[[Callable[[Model, Node], Result]], Callable[[Model, Node], Result]]:
    """Like `remembered`, for a recursive fact: in a cycle, or too deep, it is `unknown`."""

    def decorate(infer: Callable[[Model, Node], Result]) -> Callable[[Model, Node], Result]:
        @wraps(infer)
        def recall(model: Model, node: Node) -> Result:
            if (infer, node) not in model._cache and model._depth < _DEEPEST:
                model._cache[infer, node] = unknown
                model._depth += 1
                model._cache[infer, node] = infer(model, node)
                model._depth -= 1
            result: Result = model._cache.get((infer, node), unknown)
            return result

        return recall

    return decorate
