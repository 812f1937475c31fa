"""`placefix explain`"""

import sys
from pathlib import Path
from typing import Annotated

import typer


def explain(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            readable=False,
            show_default=False,
            help="A traceback, a log or a notebook that holds one (default: standard input).",
        ),
    ] = Path("-"),
    project: Annotated[
        Path,
        typer.Option(metavar="PATH", show_default=False, help="The code (default: this folder)."),
    ] = Path(),
) -> None:
    """Read a traceback and name the tensor at fault.

    The traceback may come from another machine. Exits with 1 for a device error or a failure on
    XLA, 0 for any other error, and 2 when the text holds no error.
    """
    from placefix.cli.inputs import read_inputs
    from placefix.cli.terminal import fail, out
    from placefix.explain.explanation import explain
    from placefix.explain.reading import traceback_text
    from placefix.explain.tracebacks import parse_tracebacks
    from placefix.report.text import full
    from placefix.report.words import printable

    tracebacks = parse_tracebacks(traceback_text(_read(file)))
    if not tracebacks:
        fail(f"{'standard input' if file == Path('-') else file} holds no traceback")
    if not project.exists():
        fail(f"--project {project}: no such file or folder")
    inputs = read_inputs([project])
    explanation = explain(tracebacks, inputs.files, inputs.settings)
    for before, part in zip((None, *explanation.parts), explanation.parts, strict=False):
        if isinstance(part, str):
            out.print(printable(part))
        else:
            out.print(*([""] if isinstance(before, str) else []), full(part))

    raise typer.Exit(int(explanation.is_about_devices))


def _read(file: Path) -> bytes:
    from placefix.cli.terminal import err, fail

    if file != Path("-"):
        try:
            return file.read_bytes()
        except OSError as error:
            fail(f"{file}: cannot be read: {(error.strerror or str(error)).lower()}")
    if sys.stdin and sys.stdin.isatty():
        end = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        err.print(f"Paste the traceback, then press {end} on an empty line.")
    return sys.stdin.buffer.read() if sys.stdin else b""
