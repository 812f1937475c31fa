"""The command line. A command imports its work only when it runs, so that starting is quick."""

from __future__ import annotations

import sys


def main() -> None:
    try:
        from placefix.cli.app import app

        app(prog_name="placefix")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:  # Python would exit with 1, which here means "there are findings"
        import traceback

        traceback.print_exc()
        print("error: this is a bug in placefix; please report it", file=sys.stderr)
        sys.exit(2)
