"""Install placefix into `.venv-demo`, and show how it would repair examples/train.py."""

import subprocess
import sys

from environments import PYPROJECT, ROOT, environment

CHANGES_REMAIN = 1  # the exit code of a dry run that has a diff to show


def main() -> None:
    python = environment(ROOT / ".venv-demo", "--editable", str(ROOT), stale_with=PYPROJECT)
    placefix = python.with_name("placefix")
    status = subprocess.call([placefix, "fix", "--dry-run", "examples/train.py"], cwd=ROOT)
    if status != CHANGES_REMAIN:
        sys.exit(status)
    print(f"\nNow try your own code: {placefix} check FOLDER", file=sys.stderr)


if __name__ == "__main__":
    main()
