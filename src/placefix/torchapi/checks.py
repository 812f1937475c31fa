"""The conditions that ask a device or a tensor whether it is on an accelerator."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass

from placefix.torchapi.devices import backend_named

Resolver = Callable[[ast.expr], str]  # gives an expression's qualified name


@dataclass(frozen=True)
class Check:
    """A condition that tells an accelerator from the CPU."""

    node: ast.expr
    backend: str  # the one that it names; "cpu" if any accelerator will do
    answer: bool = True  # on that accelerator
    subject: ast.expr | None = None  # the device or the tensor that is asked; None: the machine
    name: ast.expr | None = None  # the string that the subject is compared with


def as_check(node: ast.expr, resolve: Resolver) -> Check | None:
    """`x.is_cuda`, `device.type != "cpu"`, `"cuda" in device` or `device.startswith("cuda")`."""
    match node:
        case ast.Attribute(subject, "is_cuda" | "is_cpu" as field):
            return Check(node, field.removeprefix("is_"), field == "is_cuda", subject)
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as sign], [right]):
            sides, holds = [(left, right), (right, left)], isinstance(sign, ast.Eq)
        case ast.Compare(left, [ast.In() | ast.NotIn() as sign], [right]):
            sides, holds = [(right, left)], isinstance(sign, ast.In)
        case ast.Call(ast.Attribute(left, "startswith"), [right]):
            sides, holds = [(left, right)], True
        case _:
            return None
    for subject, name in sides:
        if isinstance(name, ast.Call) and name.args and resolve(name.func) == "torch.device":
            name = name.args[0]
        if backend := backend_in(name):
            return Check(node, backend, holds != (backend == "cpu"), subject, name)
    return None


def backend_in(name: ast.AST) -> str | None:
    """`"cuda"`, for `"cuda"`, `f"cuda:{n}"`, `"cuda:%d" % n` or `"cuda:{}".format(n)`."""
    match name:
        case ast.Constant("cpu"):
            return "cpu"
        case ast.BinOp(ast.Constant(str(text)), ast.Add() | ast.Mod()) if ":" in text:
            return backend_named(text)
        case (
            ast.Constant(str(text))
            | ast.JoinedStr([ast.Constant(str(text)), ast.FormattedValue()])
            | ast.Call(ast.Attribute(ast.Constant(str(text)), "format"))
        ):
            return backend_named(text)
    return None
