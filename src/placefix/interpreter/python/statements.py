"""Steps through statements."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from placefix.interpreter import hints
from placefix.interpreter.frames import Frame
from placefix.interpreter.library import moves, operators
from placefix.interpreter.modules import locate
from placefix.interpreter.python import assignments, branches, expressions, loops
from placefix.interpreter.values import NONE, Class, Function, Import, Unknown, Value
from placefix.model.changes import FunctionNode


def run_block(frame: Frame, body: list[ast.stmt]) -> None:
    run = frame.run
    run.steps += len(body)
    for statement in body:
        if not frame.is_live:
            if run.trace is None:
                return
            branches.run_unreachable(frame, body[body.index(statement) :])
            return
        frame.statement = statement
        if run.trace is not None:
            run.trace.snapshots[statement].append(frame.snapshot())
        if step := _STEPS.get(type(statement)):
            step(frame, statement)


def _expression(frame: Frame, node: ast.Expr) -> None:
    expressions.evaluate(frame, node.value)


def _assign(frame: Frame, node: ast.Assign) -> None:
    value = expressions.evaluate(frame, node.value)
    for target in node.targets:
        assignments.assign(frame, target, value, node.value)


def _annotated_assign(frame: Frame, node: ast.AnnAssign) -> None:
    if node.value is not None:
        value = expressions.evaluate(frame, node.value)
        if type(value) is Unknown:
            value = hints.refine(frame, value, node.annotation)
        assignments.assign(frame, node.target, value, node.value)


def _augmented_assign(frame: Frame, node: ast.AugAssign) -> None:
    before = expressions.evaluate(frame, node.target)
    change = expressions.evaluate(frame, node.value)
    after = operators.in_place(frame, node, before, change)
    if after is not before:
        assignments.assign(frame, node.target, after, node.value, is_update=True)


def _return(frame: Frame, node: ast.Return) -> None:
    value = expressions.evaluate(frame, node.value) if node.value else NONE
    frame.give_back(value, node.value)
    frame.is_live = False


def _raise(frame: Frame, node: ast.Raise) -> None:
    if node.exc and frame.run.trace is not None:
        expressions.evaluate(frame, node.exc)
    frame.is_live = False


def _leave_loop_body(frame: Frame, _node: ast.Break | ast.Continue) -> None:
    frame.exits.append(frame.variables)
    frame.variables = dict(frame.variables)
    frame.is_live = False


def _assert(frame: Frame, node: ast.Assert) -> None:
    expressions.evaluate(frame, node.test)
    branches.narrow(frame, node.test, True)


def _delete(frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        if type(target) is ast.Name:
            frame.variables[target.id] = Unknown()


def _global(frame: Frame, node: ast.Global | ast.Nonlocal) -> None:
    frame.outer_names |= set(node.names)


def _import(frame: Frame, node: ast.Import) -> None:
    for alias in node.names:
        path = alias.name if alias.asname else alias.name.partition(".")[0]
        _bind_import(frame, alias.asname or path, Import(frame.module, path, 0, None))


def _import_from(frame: Frame, node: ast.ImportFrom) -> None:
    for alias in node.names:
        if alias.name == "*":
            frame.module.star_imports.append(
                Import(frame.module, node.module or "", node.level, None)
            )
        else:
            imported = Import(frame.module, node.module or "", node.level, alias.name)
            _bind_import(frame, alias.asname or alias.name, imported)


def _bind_import(frame: Frame, name: str, imported: Import) -> None:
    frame.variables[name] = imported
    if frame.function is None and not imported.level and frame.run.is_program:
        path = locate(imported)
        source = frame.module.project.module(path) if path else None
        if source and "torch.set_default_" in source.file.text:
            frame.module.project.start(source)
            frame.run.default_place = source.frame.run.default_place or frame.run.default_place


def define_function(frame: Frame, node: FunctionNode | ast.Lambda) -> Function:
    function = Function(node, frame.module)
    decorators = getattr(node, "decorator_list", ())
    if decorators:
        function.decorators = frozenset(
            branches.last_name(getattr(d, "func", d)) for d in decorators
        )
    if frame.run.trace is not None:
        for part in (*decorators, *node.args.defaults, *filter(None, node.args.kw_defaults)):
            expressions.evaluate(frame, part)
    if frame.function is not None or type(node) is ast.Lambda:
        function.closure = frame
        frame.nested.append(function)
    else:
        frame.module.functions.append(function)
    return function


def _function(frame: Frame, node: FunctionNode) -> None:
    function = define_function(frame, node)
    if not function.decorators & {"setter", "deleter"}:
        frame.variables[node.name] = function


def _class(frame: Frame, node: ast.ClassDef) -> None:
    cls, outside = Class(node, frame), frame.variables
    # Methods cannot see class variables, so the body runs on a layer of its own.
    frame.variables = dict(outside)
    first_method = len(frame.module.functions), len(frame.nested)
    run_block(frame, node.body)
    cls.members = {k: v for k, v in frame.variables.items() if outside.get(k) is not v}
    for method in frame.module.functions[first_method[0] :] + frame.nested[first_method[1] :]:
        if method.owner is None and type(method.node) is not ast.Lambda:
            method.owner = cls
    frame.variables, frame.is_live = outside, True
    outside[node.name] = cls


def _with(frame: Frame, node: ast.With | ast.AsyncWith) -> None:
    default_place, no_grad = frame.run.default_place, frame.no_grad
    scoped_default = False
    for item in node.items:
        manager: Value = expressions.evaluate(frame, item.context_expr)
        scoped_default |= moves.enter(frame, manager, item.context_expr)
        if item.optional_vars:
            assignments.assign(frame, item.optional_vars, manager, None)
    run_block(frame, node.body)
    frame.no_grad = no_grad
    if scoped_default:
        frame.run.default_place = default_place


_STEPS: dict[type[ast.stmt], Callable[[Frame, Any], None]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated_assign,
    ast.AugAssign: _augmented_assign,
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Break: _leave_loop_body,
    ast.Continue: _leave_loop_body,
    ast.Assert: _assert,
    ast.Delete: _delete,
    ast.Global: _global,
    ast.Nonlocal: _global,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.FunctionDef: _function,
    ast.AsyncFunctionDef: _function,
    ast.ClassDef: _class,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.If: lambda frame, node: branches.run_if(frame, node),
    ast.Try: lambda frame, node: branches.run_try(frame, node),
    ast.TryStar: lambda frame, node: branches.run_try(frame, node),
    ast.Match: lambda frame, node: branches.run_match(frame, node),
    ast.For: lambda frame, node: loops.run_for(frame, node),
    ast.AsyncFor: lambda frame, node: loops.run_for(frame, node),
    ast.While: lambda frame, node: loops.run_while(frame, node),
}
