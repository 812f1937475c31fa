"""This folder is first on PYTHONPATH, so every Python that a run starts keeps to the mirror."""

import importlib.util
import runpy
import sys
from pathlib import Path

HERE = Path(__file__).parent

sys.path[:] = [entry for entry in sys.path if Path(entry) != HERE]
if sys.version_info >= (3, 10):  # noqa: UP036 (the program may start any Python)
    runpy.run_path(str(HERE.parents[1] / "launch.py"))["load"]("scratch.redirect").install()

# The module of the same name that this one hides.
del sys.modules[__name__]
if importlib.util.find_spec(__name__):
    importlib.import_module(__name__)
else:
    sys.modules[__name__] = type(sys)(__name__)
