"""matplotlib, which converts what it draws to numpy arrays."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance
from placefix.interpreter.operations import host
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import Sequence, Unknown, Value, constant_of
from placefix.torchapi.names import names

_FIGURE = "matplotlib.figure.Figure"
_AXES = "matplotlib.axes.Axes"  # one, or an array of them

DRAWS = names(
    """plot imshow scatter hist bar barh matshow errorbar fill_between contour contourf semilogx
    semilogy loglog step stem pcolormesh quiver boxplot violinplot stackplot pie hist2d hexbin
    pcolor streamplot tricontour tricontourf tripcolor plot_surface plot_wireframe plot_trisurf
    plot3D scatter3D set_data set_xdata set_ydata set_offsets set_array"""
)
_MAKES_AXES = names("add_subplot add_axes gca subplots")
_KEEPS_AXES = names("__getitem__ __next__ flatten ravel reshape twinx twiny")


def _of_pyplot(*functions: str) -> str:
    return " ".join(f"matplotlib.pyplot.{name} pylab.{name}" for name in functions)


def _figure_method(_frame: Frame, _figure: Instance, name: str, _given: Arguments) -> Value | None:
    return Instance(_AXES) if name in _MAKES_AXES else None


def _axes_method(frame: Frame, axes: Instance, name: str, arguments: Arguments) -> Value | None:
    if name == "__getattr__":
        return axes if constant_of(arguments.get(0)) == "flat" else None
    if name in DRAWS:
        host.require_all(frame, arguments)
        return axes  # a line or an image, which can be given new data
    return axes if name in _KEEPS_AXES else Unknown()


OVERLAY = Overlay(
    functions={
        _of_pyplot("subplot", "subplot2grid", "gca", "axes"): lambda *_: Instance(_AXES),
        _of_pyplot("figure", "gcf"): lambda *_: Instance(_FIGURE),
        _of_pyplot("subplots"): lambda *_: Sequence([Instance(_FIGURE), Instance(_AXES)]),
        "matplotlib.**.* pylab.**.*": host.call_function,
    },
    methods={_FIGURE: _figure_method, _AXES: _axes_method},
    host_packages=("matplotlib", "pylab"),
)
