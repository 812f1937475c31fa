"""Run the tests, on a machine that need have nothing but Python: python scripts/test.py [ARG...]

The arguments go to pytest. The first run creates two environments, which later runs reuse: `.venv`
for placefix and its tests, and `.venv-xla`, since torch_xla needs an older torch. To use an XLA
environment of your own, set PLACEFIX_XLA_PYTHON to its interpreter; set it to nothing to skip XLA.
"""

import os
import platform
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEVELOPMENT = ["torch==2.13.0", "--editable", f"{ROOT}[dev]"]
XLA = ["torch==2.9.0", "torch_xla==2.9.0", "torchvision==0.24.0", "numpy", "tqdm"]
XLA_PLATFORM = sys.platform == "linux" and platform.machine() == "x86_64"
NEWEST_PYTHON_FOR_XLA = (3, 13)


def environment(name: str, requirements: list[str], also_depends_on: str = "") -> Path:
    """Return the interpreter of an environment, after installing whatever it lacks."""
    folder = ROOT / name
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    receipt, wanted = folder / "installed.txt", "\n".join([*requirements, also_depends_on])
    if not python.exists():
        venv.create(folder, with_pip=True, clear=True, symlinks=os.name != "nt")
    if not receipt.exists() or receipt.read_text("utf-8") != wanted:
        print(f"Installing into {name}; the first time takes a few minutes.", flush=True)
        if subprocess.call([python, "-m", "pip", "install", "--quiet", *requirements]):
            sys.exit(f"error: pip could not set up {name}; its message is above")
        receipt.write_text(wanted, "utf-8")
    return python


def xla_python() -> str:
    """Return the interpreter that has torch_xla; nothing where there is none."""
    if "PLACEFIX_XLA_PYTHON" in os.environ:
        return os.environ["PLACEFIX_XLA_PYTHON"]
    if XLA_PLATFORM and sys.version_info[:2] <= NEWEST_PYTHON_FOR_XLA:
        return str(environment(".venv-xla", XLA))
    return ""


def prepare_xla(variables: dict[str, str]) -> str | None:
    """Point `variables` at a working torch_xla, or return the reason why there is none."""
    python = xla_python()
    if not python:
        return "no environment has torch_xla, whose wheels are for x86-64 Linux and Python <= 3.13"
    variables["PJRT_DEVICE"] = "CPU"
    probe = [python, "-c", "import torch_xla"]
    # torch_xla links libpython, which pyenv and conda keep where the loader does not look.
    folders = (variables.get("LD_LIBRARY_PATH"), sysconfig.get_config_var("LIBDIR"))
    for extra in ({}, {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}):
        try:
            done = subprocess.run(probe, env=variables | extra, capture_output=True, text=True)
        except OSError as error:
            return f"cannot start {python}: {error.strerror}"
        if done.returncode == 0:
            variables.update(extra, PLACEFIX_XLA_PYTHON=python)
            return None
    cause = done.stderr.strip().rpartition("\n")[2]
    advice = " (install your system's libpython package)" if "libpython" in cause else ""
    return f"torch_xla does not import: {cause}{advice}"


def main() -> int:
    python = environment(".venv", DEVELOPMENT, (ROOT / "pyproject.toml").read_text("utf-8"))
    variables = dict(os.environ)
    variables["PATH"] = os.pathsep.join([str(python.parent), *os.get_exec_path()])
    variables.pop("PLACEFIX_XLA_PYTHON", None)
    if reason := prepare_xla(variables):
        if XLA_PLATFORM and os.environ.get("CI") == "true":
            sys.exit(f"error: CI must run the XLA tests, but {reason}")
        print(f"The XLA tests will be skipped: {reason}", flush=True)
    return subprocess.call([python, "-m", "pytest", *sys.argv[1:]], cwd=ROOT, env=variables)


if __name__ == "__main__":
    sys.exit(main())
