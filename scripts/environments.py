"""Creates the virtual environments that the other scripts use, with nothing but Python."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYPROJECT = (ROOT / "pyproject.toml").read_text("utf-8")


def environment(folder: Path, *requirements: str, stale_with: str = "") -> Path:
    """Return the environment's Python. pip runs again when an argument has changed."""
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    receipt, wanted = folder / "installed.txt", "\n".join([*requirements, stale_with])
    if not python.exists() or not receipt.exists():
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        receipt.write_text("")
    if receipt.read_text("utf-8") != wanted:
        print(f"Installing into {folder}", file=sys.stderr, flush=True)
        # Most of what is installed is never imported, and Python compiles the rest when it is.
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile", *requirements]
        if subprocess.call(install):
            sys.exit(f"error: pip could not set up {folder}; its message is above")
        receipt.write_text(wanted, "utf-8")
    return python
