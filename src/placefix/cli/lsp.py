"""`placefix lsp`"""

import gc
from typing import Annotated

import typer


def lsp(
    # Some clients always pass it.
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,
) -> None:
    """Run the language server on standard input and output."""
    from placefix.lsp.server import serve

    gc.enable()  # unlike the other commands, this one lives long
    raise typer.Exit(serve())
