"""Install placefix as a user would, outside the checkout, and run the tests that need no torch.

The environment is temporary, and made from the Python that runs this script. Other arguments go to
pytest.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from environments import PYPROJECT, ROOT, environment


def floors() -> list[str]:
    dependencies = tomllib.loads(PYPROJECT)["project"]["dependencies"]
    return [dependency.replace(">=", "==") for dependency in dependencies]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--floors", action="store_true", help="install the oldest dependencies that are allowed"
    )
    options, arguments = parser.parse_known_args()

    for name in ("PYTHONPATH", "PLACEFIX_XLA_PYTHON"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as scratch:
        # Given a folder, pip builds the wheel and installs that.
        python = environment(Path(scratch), f"{ROOT}[test]", *floors() if options.floors else ())
        pytest = [python, "-m", "pytest", "-p", "no:cacheprovider", "-m", "not slow"]
        return subprocess.call([*pytest, ROOT / "tests", *arguments], cwd=scratch)


if __name__ == "__main__":
    sys.exit(main())
