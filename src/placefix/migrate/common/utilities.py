"""Replace the `torch.cuda` utilities, and drop those that only tune a GPU."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import structure
from placefix.training.program import Program

NAME = "utilities"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    useless: list[ast.stmt] = []
    functions = {name.partition("()")[0] for name in spelling.calls}
    for call in program.calls_where(functions.__contains__):
        name, parent = program.called(call), program.parent[call]
        part = f"{name}().{parent.attr}" if isinstance(parent, ast.Attribute) else name
        name, whole = (part, parent) if part != name and part in spelling.calls else (name, call)
        template = spelling.calls.get(name, "True")
        given = [*call.args, *(option.value for option in call.keywords)]
        if template != "True" and spelling.may_stay(program, call):
            continue
        if template is None or (template != "True" and _repeats(program, spelling, call)):
            useless += filter(None, [program.as_statement(call)])
        elif template != "True" and (given or "{0}" not in template):
            assert isinstance(whole, ast.expr)
            draft = Draft(program, spelling, call)
            whole = call.func if re.fullmatch(r"[\w.]+", template) else whole
            draft.replace(whole, code := draft.spell(template, *given))
            yield draft.finding(f"`{name}` is not for {spelling.title}", f"use `{code}`")
    useless += (
        statement
        for statement in program.every(ast.Assign)
        if all(_is_dropped(program, spelling, target) for target in statement.targets)
    )
    for statement in useless:
        draft = Draft(program, spelling, statement)
        draft.delete(statement, along_with=useless)
        yield draft.finding(f"this does nothing for {spelling.title}", "remove it")


def _is_dropped(program: Program, spelling: Spelling, target: ast.expr) -> bool:
    """Whether it is a setting of a module that the spellings drop with `module.*`."""
    if not isinstance(target, ast.Attribute):
        return False
    return f"{program.name_of(target.value)}.*" in spelling.calls


def _repeats(program: Program, spelling: Spelling, call: ast.Call) -> bool:
    """Whether the statement before becomes the same, as `manual_seed_all` and `manual_seed` do."""
    statement = program.as_statement(call)
    match program.before(statement)[-1:] if statement else None:
        case [ast.Expr(ast.Call() as previous)]:
            names = program.called(previous), program.called(call)
            is_alike = spelling.calls.get(names[0]) == spelling.calls.get(names[1], "")
            return is_alike and structure(previous.args) == structure(call.args)
    return False
