"""Builds a fix from templates, and adds the imports and helpers that they need."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from textwrap import dedent, indent
from typing import Literal

from placefix.migrate.common.spelling import Spelling
from placefix.model import changes
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding, Fix, Label
from placefix.semantic.scopes import fresh_name, names_in
from placefix.source.file import Located
from placefix.training.anchors import device_at
from placefix.training.cuda_code import only_asks
from placefix.training.devices import names_a_second_gpu
from placefix.training.imports import after_imports, imported_as, imported_modules
from placefix.training.launches import runs_before_launch, starts
from placefix.training.program import Program
from placefix.training.scripts import scripts_with

_NAME = re.compile(r"(?<![\w.`])[A-Za-z_]+(?=[.(])")
Definition = ast.FunctionDef | ast.ClassDef
_DELETIONS = changes.DeleteStatement | changes.KeepBranch


class Draft:
    def __init__(self, program: Program, spelling: Spelling, at: Located) -> None:
        self.program, self.spelling, self.at = program, spelling, at
        self.changes: list[changes.Change] = []

    def finding(self, message: str, help: str) -> Finding:
        wanted = self.changes
        # Comments go with the code that they describe, unless it may only be moving.
        if changes.InsertStatement not in map(type, wanted):
            wanted = [
                replace(change, with_comments=True) if isinstance(change, _DELETIONS) else change
                for change in wanted
            ]
        fix = Fix(tuple(dict.fromkeys(wanted))) if wanted else None
        return Finding(message, _label(self.program, self.at), help, fix=fix)

    def spell(
        self, template: str, *parts: str | Located, near: ast.AST | None = None, defining: str = ""
    ) -> str:
        """Fill a template, in the file's own quotes and with its own names for modules."""
        near = near or self.at
        file = self.program.file_of(near)

        def resolve(match: re.Match[str]) -> str:
            name = match[0]
            if name in self.spelling.helpers and name != defining:
                return self.helper(name, near)
            if name in self.spelling.modules:
                return self.module(name, near)
            return name

        code = _NAME.sub(resolve, re.sub(r'(?<!")"(?!")', file.quote, template))
        return code.format(*(p if isinstance(p, str) else self.program.code(p) for p in parts))

    def module(self, name: str, near: ast.AST) -> str:
        """The file's name for one of the target's modules, which is imported if need be."""
        full, file = self.spelling.modules[name], self.program.file_of(near)
        if own := imported_as(self.program, full, near):
            return own
        if self.program.imports[file].get(name) != full:
            other = f"xla_{name}" if full.startswith("torch_xla") else f"{name}_module"
            name = fresh_name(names_in(self.program, self.program.tree_of(near)), name, other)
        self.changes.append(changes.AddImport(file, full, alias=None if name == full else name))
        return name

    def helper(self, name: str, near: ast.AST) -> str:
        """Define one of the target's helpers, under another name if the file uses this one."""
        template, tree = self.spelling.helpers[name], self.program.tree_of(near)
        if own := definition_of_helper(tree, template):
            return own.name
        for source in imported_modules(self.program, (file := self.program.file_of(near)).path):
            is_imported = self.program.imports[file].get(name, "").endswith(f".{name}")
            if is_imported and definition_of_helper(source.tree, template):
                return name
        free = fresh_name(names_in(self.program, tree), name)
        self.define(re.sub(rf"\b{name}(?=[(:])", free, template), free, near)
        return free

    def define(self, template: str, name: str, near: ast.AST) -> None:
        if name not in names_in(self.program, self.program.tree_of(near)):
            head, _, body = template.partition(name)
            code = self.spell(head, near=near) + name + self.spell(body, near=near, defining=name)
            first_use = self.program.statement_of(near)
            if name.startswith(self.spelling.device.partition("(")[0]):
                first_use = after_imports(self.program, first_use)
            self.changes.append(changes.AddDefinition(self.program.file_of(near), code, first_use))

    def new_device(self, index: str | None = None, near: ast.AST | None = None) -> str:
        """Code that makes the device anew, in place of the GPU with this index."""
        if index and self.spelling.indexed_device:
            return self.spell(self.spelling.indexed_device, index, near=near)
        if self.spelling.early_device and runs_before_launch(self.program, near or self.at):
            return self.spell(self.spelling.early_device, near=near)
        return self.spell(self.spelling.device, near=near)

    def device(self, near: ast.AST | None = None, index: str | None = None) -> str:
        """Code for the device at a point: what the program calls it there, or a new variable."""
        near = near or self.at
        if self.spelling.indexed_device and (index or names_a_second_gpu(self.program)):
            return self.new_device(index, near)
        if own := device_at(self.program, near):
            return own
        tree = self.program.tree_of(near)
        is_launched = self.program.file_of(near) in scripts_with(self.program, starts(self.program))
        if "device" in names_in(self.program, tree) or (is_launched and self.spelling.early_device):
            return self.new_device(near=near)
        self.define(f"device = {self.spelling.device}", "device", near)
        return "device"

    def replace(self, node: ast.expr | ast.stmt, code: str) -> None:
        self.changes.append(changes.Replace(self.program.file_of(node), node, code))

    def keep(
        self, outer: ast.expr | ast.stmt, inner: ast.expr, before: str = "", after: str = ""
    ) -> None:
        """Replace all of `outer` but `inner`."""
        file = self.program.file_of(outer)
        if outer is not inner:
            self.changes.append(changes.ReplaceAround(file, outer, inner, before, after))
        elif before:
            self.changes.append(changes.Wrap(file, inner, before, after))
        elif after:
            self.changes.append(changes.Append(file, inner, after))

    def wrap(self, node: ast.expr, before: str, after: str) -> None:
        self.keep(node, node, before, after)

    def append(self, node: ast.expr, suffix: str) -> None:
        self.keep(node, node, after=suffix)

    def insert(self, side: Literal["before", "after"], neighbour: ast.stmt, code: str) -> None:
        file = self.program.file_of(neighbour)
        self.changes.append(changes.InsertStatement(file, neighbour, side, code))

    def nest(self, statement: ast.stmt, header: str) -> None:
        """Put a statement into a new block."""
        lines = f"{' ' * statement.col_offset}{self.program.code(statement)}".splitlines()
        self.replace(statement, f"{header}\n" + indent(dedent("\n".join(lines)), "    "))

    def add_keyword(self, call: ast.Call, name: str, value: str) -> None:
        self.changes.append(changes.AddKeyword(self.program.file_of(call), call, name, value))

    def remove_argument(self, call: ast.Call, argument: ast.expr | ast.keyword) -> None:
        self.changes.append(changes.RemoveArgument(self.program.file_of(call), call, argument))

    def keep_branch(self, statement: ast.If, branch: Literal["body", "orelse"]) -> None:
        if branch == "orelse" and not statement.orelse and not self.program.is_elif(statement):
            self.delete(statement)
        else:
            file = self.program.file_of(statement)
            self.changes.append(changes.KeepBranch(file, statement, branch))

    def move(self, statement: ast.stmt, after: ast.stmt) -> None:
        """Move a statement and its comments down its block."""
        distance = self.program.after(statement).index(after) + 1
        file = self.program.file_of(statement)
        self.changes.append(changes.DeleteStatement(file, statement, True, distance))

    def delete(self, statement: ast.stmt, along_with: Collection[ast.stmt] = ()) -> None:
        """Delete a statement, and with it an `if` that guards nothing else."""
        guard = self.program.parent[statement]
        if (
            isinstance(guard, ast.If)
            and not guard.orelse
            and all(other is statement or other in along_with for other in guard.body)
            and only_asks(self.program, guard.test)
        ):
            self.keep_branch(guard, "orelse")
        else:
            self.changes.append(changes.DeleteStatement(self.program.file_of(statement), statement))


def advice(
    program: Program, at: Located, reason: str, help: str, consequence: Consequence | None = None
) -> Finding:
    """Something that is left to do by hand. Its consequence is by default that of its step."""
    return Finding(reason, _label(program, at), help, consequence=consequence)


def definition_of_helper(tree: ast.Module, template: str) -> Definition | None:
    """A file's copy of a helper, which has its name or that name with a number."""
    wanted = _parse_helper(template)
    for node in (node for node in tree.body if isinstance(node, Definition)):
        if node.name.rstrip("_0123456789") == wanted.name and _outline(node) == _outline(wanted):
            return node
    return None


@cache
def _parse_helper(template: str) -> Definition:
    return next(node for node in ast.parse(template).body if isinstance(node, Definition))


def _outline(node: Definition) -> tuple[str | None, list[str]]:
    """A definition's docstring and parameters, which no later step changes in a helper."""
    parameters = node.args.args if isinstance(node, ast.FunctionDef) else []
    return ast.get_docstring(node), [parameter.arg for parameter in parameters]


def _label(program: Program, node: Located) -> Label:
    match node:
        case ast.For(iter=shown) | ast.If(shown) | ast.IfExp(shown) | ast.While(shown):
            node = shown
        case ast.Assert(shown):
            node = shown
    return Label(program.file_of(node).span(node), "")
