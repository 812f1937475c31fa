"""Conditions: which way they go, what they reveal, and how the paths merge again."""

from __future__ import annotations

import ast
import re
from functools import lru_cache

from placefix.interpreter.contents import origins_in
from placefix.interpreter.frames import Branch, Frame, Variables
from placefix.interpreter.joins import join, join_variables, or_missing, widened
from placefix.interpreter.library import suspicions
from placefix.interpreter.places import origins_of
from placefix.interpreter.proofs import prove_tensor, settled
from placefix.interpreter.python import expressions, statements
from placefix.interpreter.values import (
    ARRAY,
    NONE,
    TEXT,
    Constant,
    Device,
    Placed,
    Tensor,
    Unknown,
    Value,
)

# A test that mentions one of these may be choosing between the CPU and an accelerator.
_DEVICE_SWITCH = re.compile(
    r"(?<![a-z])n?(cuda|gpu|cpu|tpu|xla)s?(?![a-z])|device\b(?! is (not )?None|\.type)",
    re.IGNORECASE,
)
_TYPE_TEST = re.compile(r"isinstance|is_tensor|hasattr|type\(|None")
_GIVES_UP = re.compile(r"\b(raise|return|exit|quit)\b")


def truth(value: Value) -> bool | None:
    for origin in origins_of(value.place) if type(value) is Tensor else ():
        origin.steers = True
    return bool(value.value) if type(value) is Constant else None


def run_if(frame: Frame, node: ast.If) -> None:
    if _is_main_guard(node.test):
        statements.run_block(frame, node.body)
        frame.is_live = True
        return
    outcome = truth(expressions.evaluate(frame, node.test))
    outer, was_muted, start = frame.block, frame.is_muted, frame.variables
    is_switch = outcome is None and _is_device_switch(frame, node.test)
    was_selective = frame.is_selective
    frame.is_selective |= outcome is None and not is_switch and _picks_items(frame, node.test)
    ends: list[tuple[Variables, Branch, bool]] = []
    left_early = False
    for side, body in ((True, node.body), (False, node.orelse)):
        frame.variables, frame.block = dict(start), (*outer, id(body))
        frame.is_live, frame.is_muted = True, was_muted or is_switch
        if outcome is not None and outcome != side:
            if frame.run.trace is not None:
                run_unreachable(frame, body)
            continue
        narrow(frame, node.test, side)
        exits_before = len(frame.returned) + len(frame.exits)
        statements.run_block(frame, body)
        left_early |= len(frame.returned) + len(frame.exits) > exits_before
        if frame.is_live:
            ends.append((frame.variables, frame.block, side))
    frame.is_muted = was_muted or (is_switch and left_early and len(ends) == 1)
    frame.is_live = bool(ends)
    if not left_early:
        frame.is_selective = was_selective
    # After a path that returns, what follows is conditional; after one that raises, it is not.
    frame.block = (*outer, id(node)) if left_early else outer
    if len(ends) == 2:
        suspicions.note_twins(ends[0][0], ends[1][0], start)
        frame.variables = join_variables(*ends[0][:2], *ends[1][:2])
    elif ends:
        variables, block, side = ends[0]
        if left_early:
            frame.block = block
        else:  # what the test proved holds from here on, for the values that it looked at
            frame.variables = dict(start)
            narrow(frame, node.test, side)
        frame.variables = variables
        if outcome is not None and _is_device_switch(frame, node.test):
            _doubt_without_gpu(frame, start, node.orelse if side else node.body)


def evaluate_if(frame: Frame, node: ast.IfExp) -> Value:
    outcome = truth(expressions.evaluate(frame, node.test))
    outer, was_muted, start = frame.block, frame.is_muted, frame.variables
    is_switch = outcome is None and _is_device_switch(frame, node.test)
    is_about_gpu = outcome is not None and _is_device_switch(frame, node.test)
    values, without_gpu = [], None
    for side, part in ((True, node.body), (False, node.orelse)):
        is_taken = outcome is None or outcome == side
        if is_taken or frame.run.trace is not None or is_about_gpu:
            frame.variables, frame.block = dict(start), (*outer, id(part))
            frame.is_muted = was_muted or is_switch or not is_taken
            narrow(frame, node.test, side)
            value = settled(expressions.evaluate(frame, part), frame.block)
            if is_taken:
                values.append(value)
            elif is_about_gpu:
                without_gpu = value
    frame.variables, frame.block, frame.is_muted = start, outer, was_muted
    result = join(values[0], values[-1])
    if type(result) is Device and without_gpu is not None and not _names_a_device(without_gpu):
        return or_missing(result, is_none=False)
    is_partly_moved = any(origin.moved for value in values for origin in origins_in(value))
    if is_partly_moved and outcome is None and not is_switch and _picks_items(frame, node.test):
        return result.at(()) if isinstance(result, Placed) else result
    return result


def _names_a_device(value: Value) -> bool:
    return type(value) is Device or widened(value) is TEXT or value is NONE


def _doubt_without_gpu(frame: Frame, start: Variables, other_branch: list[ast.stmt]) -> None:
    """The analysis takes a GPU to be there, but edits must also run where there is none."""
    code = " ".join(map(frame.file.code, other_branch))
    if _GIVES_UP.search(code):
        return
    for name, value in frame.variables.items():
        is_new = isinstance(value, Placed) and start.get(name, NONE) is NONE
        if is_new and not re.search(rf"\b{name}\b", code):
            frame.variables[name] = or_missing(value, is_none=False)


def _picks_items(frame: Frame, test: ast.expr) -> bool:
    return not _TYPE_TEST.search(frame.file.code(test))


def evaluate_boolean(frame: Frame, node: ast.BoolOp) -> Value:
    stops_at = type(node.op) is ast.Or
    outer, result = frame.block, None
    for part in node.values:
        value = expressions.evaluate(frame, part)
        outcome = truth(value)
        if outcome is None or outcome == stops_at or part is node.values[-1]:
            result = value if result is None else join(result, value)
        if outcome == stops_at and frame.run.trace is None:
            break
        frame.block = (*frame.block, id(part))
    frame.block = outer
    assert result is not None
    return result


def run_unreachable(frame: Frame, body: list[ast.stmt]) -> None:
    """Walk code that this run cannot reach, for the trace alone."""
    saved = frame.variables, frame.is_live, frame.is_muted, frame.returned, frame.exits, frame.block
    frame.variables, frame.is_live, frame.is_muted = dict(frame.variables), True, True
    frame.returned, frame.exits = [], []
    statements.run_block(frame, body)
    frame.variables, frame.is_live, frame.is_muted, frame.returned, frame.exits, frame.block = saved


def narrow(frame: Frame, test: ast.expr, outcome: bool) -> None:
    """Learn from `test` having turned out as `outcome`."""
    if type(test) is ast.UnaryOp and type(test.op) is ast.Not:
        narrow(frame, test.operand, not outcome)
    elif type(test) is ast.BoolOp and outcome == (type(test.op) is ast.And):
        for part in test.values:
            narrow(frame, part, outcome)
    elif type(test) is ast.Compare and type(test.left) is ast.Name:
        value, operator = frame.variables.get(test.left.id), type(test.ops[0])
        against_none = getattr(test.comparators[0], "value", 0) is None
        if isinstance(value, Placed) and against_none and operator in (ast.Is, ast.IsNot):
            if outcome == (operator is ast.Is):
                frame.variables[test.left.id] = NONE
            elif value.tensor_or_none:
                prove_tensor(value, frame.block)
    elif type(test) is ast.Call and test.args and type(test.args[0]) is ast.Name:
        value = frame.variables.get(test.args[0].id)
        if type(value) is Unknown and _asked_type(test) in ("Tensor", "ndarray"):
            value.is_mixed = True
        if value is not None and _asked_type(test) == "Tensor":
            if outcome:
                prove_tensor(value, frame.block)
            elif isinstance(value, Placed):
                frame.variables[test.args[0].id] = Unknown()
        elif value is not None and outcome and _asked_type(test) == "ndarray":
            frame.variables[test.args[0].id] = ARRAY


def run_try(frame: Frame, node: ast.Try | ast.TryStar) -> None:
    outer, before = frame.block, dict(frame.variables)
    frame.block = (*outer, id(node.body)) if node.handlers else outer
    statements.run_block(frame, node.body)
    statements.run_block(frame, node.orelse)
    result, result_block = frame.variables if frame.is_live else None, frame.block
    for handler in node.handlers:
        frame.variables, frame.block, frame.is_live = dict(before), (*outer, id(handler)), True
        if handler.name:
            frame.variables[handler.name] = Unknown()
        statements.run_block(frame, handler.body)
        if frame.is_live and result is None:
            result, result_block = frame.variables, frame.block
        elif frame.is_live and result is not None and frame.function is not None:
            # At the top level a handler is a fallback for an import, which hides nothing.
            join_variables(result, result_block, frame.variables, frame.block)
    frame.variables, frame.block, frame.is_live = result or frame.variables, outer, True
    statements.run_block(frame, node.finalbody)
    frame.is_live &= result is not None


def run_match(frame: Frame, node: ast.Match) -> None:
    expressions.evaluate(frame, node.subject)
    outer, start = frame.block, frame.variables
    result = dict(start)
    for case in node.cases:
        frame.variables, frame.block, frame.is_live = dict(start), (*outer, id(case)), True
        for pattern in ast.walk(case.pattern):
            if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                frame.variables[name] = Unknown()
        statements.run_block(frame, case.body)
        if frame.is_live:
            join_variables(result, outer, frame.variables, frame.block)
    frame.variables, frame.block, frame.is_live = result, (*outer, id(node)), True


def _is_main_guard(test: ast.expr) -> bool:
    return type(test) is ast.Compare and getattr(test.left, "id", None) == "__name__"


def _is_device_switch(frame: Frame, test: ast.expr) -> bool:
    return _is_switch_text(frame.file.code(test))


@lru_cache(maxsize=4096)
def _is_switch_text(code: str) -> bool:
    return _DEVICE_SWITCH.search(code) is not None


def _asked_type(test: ast.Call) -> str:
    if last_name(test.func) == "isinstance" and len(test.args) == 2:
        return last_name(test.args[1])
    return "Tensor" if last_name(test.func) == "is_tensor" else ""


def last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")
