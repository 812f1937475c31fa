"""Standard output and error: colour, progress, questions and closed pipes."""

from __future__ import annotations

import errno
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Literal, NoReturn, TextIO

import typer
from rich.console import Console
from rich.text import Text

from placefix.report.text import error_line

_QUIET_SECONDS = 0.5  # a shorter run shows no progress bar


class Stream:
    """Once the reader has gone, output is dropped and the run still ends as it would have."""

    def __init__(self, name: Literal["stdout", "stderr"]) -> None:
        self._name = name

    @property
    def file(self) -> TextIO:
        file: TextIO | None = sys.stdout if self._name == "stdout" else sys.stderr
        return file or self._void

    @property
    def is_terminal(self) -> bool:
        return self.file.isatty()

    def console(self) -> Console:
        colours: Literal["auto"] | None = None if os.environ.get("NO_COLOR") else "auto"
        return Console(file=self.file, color_system=colours, markup=False, highlight=False)

    def print(self, *blocks: Text | str, end: str = "\n") -> None:
        console = self.console()
        for block in blocks:
            if console.color_system and isinstance(block, Text):
                with console.capture() as capture:
                    console.print(block, soft_wrap=True, end="")
                block = capture.get()
            self.write(f"{block}{end}".encode(console.encoding, "backslashreplace"))

    def write(self, data: bytes) -> None:
        try:
            self.file.buffer.write(data)
            self.file.flush()
        except OSError as error:
            os.dup2(self._void.fileno(), self.file.fileno())
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows reports the second
                fail(f"cannot write the output: {error.strerror}")

    @cached_property
    def _void(self) -> TextIO:
        return os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")


out, err = Stream("stdout"), Stream("stderr")


def fail(message: str) -> NoReturn:
    """End the run for wrong usage."""
    err.print(error_line(message))
    raise typer.Exit(2)


def can_ask() -> bool:
    """Consent counts only from someone who saw the diff and can see the question."""
    return bool(sys.stdin) and sys.stdin.isatty() and out.is_terminal and err.is_terminal


def ask(question: str) -> bool:
    return prompt(Text.assemble((question, "bold"), " [y/N] ")) in ("y", "yes")


def prompt(question: Text) -> str | None:
    """The line that the user types, in lower case; None at the end of input."""
    try:
        err.print(question, end="")
        answer = sys.stdin.buffer.readline()
    except KeyboardInterrupt:
        err.print("\nNothing was written.")
        raise
    if not answer.endswith(b"\n"):
        err.print("")
    return answer.decode(errors="replace").strip().lower() if answer else None


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """Yield the function that takes the files done and the files in all; None off a terminal."""
    if not err.is_terminal:
        yield None
        return
    from rich import progress

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    bar = progress.Progress("Analysing", *columns, console=err.console(), transient=True)
    task = bar.add_task("", total=None)
    delay = threading.Timer(_QUIET_SECONDS, bar.start)
    delay.start()
    try:
        yield lambda done, total: bar.update(task, completed=done, total=total)
    finally:
        delay.cancel()
        delay.join()
        if bar.live.is_started:
            bar.stop()


@contextmanager
def step_bar() -> Iterator[Callable[[str, int, int | None], None] | None]:
    """Yield the function that shows a run's steps; None off a terminal."""
    if not err.is_terminal:
        yield None
        return
    from rich import progress

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), "steps")
    with progress.Progress(
        "{task.description}",
        *columns,
        progress.TimeElapsedColumn(),
        console=err.console(),
        transient=True,
    ) as bar:

        def show(title: str, done: int, total: int | None) -> None:
            if [task.description for task in bar.tasks] != [title]:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(title, total=total)
            bar.update(bar.task_ids[0], completed=done)

        yield show
