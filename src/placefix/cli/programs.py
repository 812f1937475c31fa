"""Turns the arguments of a command into a program to run."""

from __future__ import annotations

import shlex

import typer

from placefix.cli.findings import show_findings
from placefix.cli.terminal import fail
from placefix.source.problem import FileProblem
from placefix.source.read import read_source
from placefix.verify.interpreter import active_interpreter, named_interpreter
from placefix.verify.program import Program


def read_program(
    target: str, arguments: list[str], python: str | None, steps: int | None, *, is_module: bool
) -> Program:
    interpreter = active_interpreter() if python is None else named_interpreter(python)
    if interpreter is None:
        fail(f"--python {python}: no such interpreter")
    program = Program(interpreter, target, arguments, is_module, steps)
    try:
        problems = read_source(program.script).skipped if program.script else ()
    except FileProblem as problem:
        problems = (problem,)
    if problems:
        show_findings((), problems)
        raise typer.Exit(2)
    return program


def read_command(command: str, python: str | None, steps: int | None) -> Program:
    """`command` is what follows `python` in a shell; the word itself may come first."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        fail(f"--verify: {str(error).lower()}")
    if words[:1] in (["python"], ["python3"]):
        del words[0]
    is_module = words[:1] == ["-m"]
    if len(words) <= is_module or words[is_module].startswith("-"):
        fail('--verify takes a script or -m MODULE, and its arguments: "train.py --epochs 1"')
    target, *arguments = words[is_module:]
    return read_program(target, arguments, python, steps, is_module=is_module)
