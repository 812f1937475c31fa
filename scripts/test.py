"""Run the tests, on a machine that need have nothing but Python. Other arguments go to pytest.

The first run creates two environments, which later runs reuse: `.venv` for placefix and its tests,
and `.venv-xla` for torch_xla and the libraries, since they need another torch. To use an XLA
environment of your own, set PLACEFIX_XLA_PYTHON to its interpreter; set it to nothing to skip XLA.
"""

import argparse
import os
import platform
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

from environments import PYPROJECT, ROOT, environment

DEVELOPMENT = ["torch==2.13.0", "--editable", f"{ROOT}[dev]"]
XLA = [
    "accelerate==1.16.0",
    "fastai==2.8.12",
    "lightning==2.6.6",
    "matplotlib",
    "scikit-learn",
    "timm==0.4.12",
    "torch==2.9.0",
    "torch_xla==2.9.0",
    "torchvision==0.24.0",
    "tqdm",
    "transformers==5.27.1",
]
XLA_PLATFORM = sys.platform == "linux" and platform.machine() == "x86_64"
NEWEST_PYTHON_FOR_XLA = (3, 13)


def xla_python() -> str:
    """Return the interpreter that has torch_xla; nothing where there is none."""
    if "PLACEFIX_XLA_PYTHON" in os.environ:
        return os.environ["PLACEFIX_XLA_PYTHON"]
    if XLA_PLATFORM and sys.version_info[:2] <= NEWEST_PYTHON_FOR_XLA:
        return str(environment(ROOT / ".venv-xla", *XLA))
    return ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--quick", action="store_true", help="leave out .venv-xla and the tests marked slow"
    )
    options, arguments = parser.parse_known_args()

    with ThreadPoolExecutor() as pool:
        development = pool.submit(environment, ROOT / ".venv", *DEVELOPMENT, stale_with=PYPROJECT)
        xla = "" if options.quick else xla_python()
    python = development.result()

    variables = {**os.environ, "PLACEFIX_XLA_PYTHON": xla, "PJRT_DEVICE": "CPU"}
    variables["PATH"] = os.pathsep.join([str(python.parent), *os.get_exec_path()])
    variables["OMP_NUM_THREADS"] = "1"  # every core has a worker of its own
    if options.quick:
        arguments = ["-m", "not slow", *arguments]
    elif xla:
        # torch_xla links libpython, which pyenv and conda keep where the loader does not look.
        folders = [os.environ.get("LD_LIBRARY_PATH"), sysconfig.get_config_var("LIBDIR")]
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    elif XLA_PLATFORM and os.environ.get("CI") == "true":
        sys.exit("error: CI must run the XLA tests, but no environment has torch_xla")
    else:
        print("The XLA tests will be skipped: torch_xla needs x86-64 Linux and Python <= 3.13.")
    pytest = [python, "-m", "pytest", "-n", "auto", "--dist", "worksteal", *arguments]
    return subprocess.call(pytest, cwd=ROOT, env=variables)


if __name__ == "__main__":
    sys.exit(main())
