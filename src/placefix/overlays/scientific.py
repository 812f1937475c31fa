"""SciPy, scikit-learn, scikit-image and seaborn, which convert all their data to numpy arrays."""

from placefix.interpreter.operations import host
from placefix.interpreter.overlay import Overlay

_PACKAGES = ("scipy", "sklearn", "skimage", "seaborn")
_EVERYTHING = " ".join(f"{package}.**.*" for package in _PACKAGES)

OVERLAY = Overlay(
    functions={_EVERYTHING: host.call_function},
    methods={_EVERYTHING: host.call_method},
    host_packages=_PACKAGES,
)
