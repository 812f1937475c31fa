"""The list of commands."""

from typing import Annotated

import typer

from placefix.cli.check import check
from placefix.cli.explain import explain
from placefix.cli.fix import fix
from placefix.cli.lsp import lsp
from placefix.cli.migrate import migrate
from placefix.cli.rule import rule
from placefix.cli.verify import verify

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,  # markup would eat `[tool.placefix]`
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(check)
app.command()(fix)
app.command()(migrate)
# As with `python`, whatever follows the script belongs to the script.
app.command(context_settings={"allow_interspersed_args": False})(verify)
app.command()(explain)
app.command()(rule)
app.command()(lsp)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"placefix {version('placefix')}")
        raise typer.Exit


@app.callback()
def placefix(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find and repair device placement bugs in PyTorch code, and port it beyond CUDA.

    Exits with 0 when nothing is left to do, 1 when findings or changes remain, and 2 for wrong
    usage or a file that could not be handled.
    """
