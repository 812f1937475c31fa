"""The command line. A command imports its work only when it runs, so that starting is quick."""

from __future__ import annotations

import gc
import sys


def main() -> None:
    # A run keeps its trees to the end, and searching them for garbage would double its time.
    gc.disable()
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
    finally:
        gc.freeze()  # or Python would search them as it exits
