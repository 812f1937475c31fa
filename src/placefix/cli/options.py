"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    FULL = "full"
    CONCISE = "concise"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"


def complete_rule(incomplete: str) -> list[str]:
    from placefix.engine.settings import known_rules

    return [name for name in known_rules() if name.startswith(incomplete)]


Paths = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="PATH",
        readable=False,  # an unreadable file must not stop the others
        help="Files, notebooks and folders (default: this folder), or - for standard input.",
    ),
]
Select = Annotated[
    list[str] | None,
    typer.Option(metavar="RULE,...", autocompletion=complete_rule, help="Use only these rules."),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="RULE,...", autocompletion=complete_rule, help="Leave out these rules."),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="Pass over this path or .gitignore pattern."),
]
StdinFilename = Annotated[
    Path | None,
    typer.Option(metavar="PATH", readable=False, help="The file that standard input stands for."),
]
OutputFormat = Annotated[Format, typer.Option("--output-format", help="How to print findings.")]
ShowUnseen = Annotated[
    bool, typer.Option("--show-unseen", help="List the places that could not be followed.")
]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither read nor write the cache.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Only show the diff. Piped, it is a patch for git apply.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Write without asking.")]
UnsafeFixes = Annotated[
    bool | None,
    typer.Option(
        "--unsafe-fixes/--no-unsafe-fixes",
        show_default=False,
        help="Also apply fixes that can change what a CPU-only run computes.",
    ),
]
Verify = Annotated[
    str | None,
    typer.Option(
        metavar='"SCRIPT [ARG...]"',
        help="Run this with and without the changes, and write them only if the runs agree.",
    ),
]
Python = Annotated[
    str | None,
    typer.Option(
        metavar="EXE", help="The interpreter that has torch (default: the active environment's)."
    ),
]
Steps = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Stop the program after N optimizer steps.")
]
