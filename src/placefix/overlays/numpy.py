"""numpy, which converts the tensors that it is given, and so needs them on the host."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance
from placefix.interpreter.observations import Need
from placefix.interpreter.operations import creation, host, unknown
from placefix.interpreter.operations.escapes import hand_over
from placefix.interpreter.operations.iteration import item_of
from placefix.interpreter.origins import Conversion
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import (
    ARRAY,
    NONE,
    NUMBER,
    SOME,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    external,
    rank_of,
    widened,
)
from placefix.torchapi.names import names

# These ask a tensor for an attribute or a method instead of converting it.
_RESHAPES = names("squeeze swapaxes rollaxis real nonzero take_along_axis", "numpy.")
_SPLITS = names("split array_split hsplit vsplit dsplit", "numpy.")
_OTHERS = names(
    """shape ndim size isscalar iterable put_along_axis diag_indices_from tril_indices_from
    triu_indices_from random.seed random.shuffle""",
    "numpy.",
)
LEAVES_ALONE = _RESHAPES | _SPLITS | _OTHERS
REDUCES = names("mean sum prod max min amax amin std var median argmax argmin", "numpy.")
ELEMENTWISE = names("sqrt log exp ceil floor", "numpy.")
MAKES_ARRAY = names(
    """array asarray ascontiguousarray zeros ones empty full eye identity arange linspace logspace
    stack vstack hstack concatenate cumsum cumprod bincount outer tile repeat frombuffer loadtxt
    zeros_like ones_like full_like expand_dims atleast_1d atleast_2d column_stack dstack append
    delete pad diag triu tril argsort sort fromfile genfromtxt linalg.inv linalg.pinv
    random.permutation random.rand random.randn""",
    "numpy.",
)
# Given a tensor, these give one too, on the host.
UFUNCS = ELEMENTWISE | names(
    """abs absolute fabs square sign rint trunc negative reciprocal cbrt sin cos tan sinh cosh tanh
    arcsin arccos arctan arctan2 arctanh deg2rad rad2deg degrees radians hypot exp2 expm1 log1p log2
    log10 logaddexp power maximum minimum fmax fmin add subtract multiply divide true_divide
    floor_divide mod remainder fmod isnan isinf isfinite equal not_equal less less_equal greater
    greater_equal logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor
    invert""",
    "numpy.",
)
# So do these, whatever follows the tensor.
WRAP_THEIR_RESULT = names(
    """round around clip cumsum cumprod argsort argpartition argwhere repeat reshape transpose
    delete insert diagflat argmax argmin""",
    "numpy.",
)
_MAY_MAKE_SEVERAL = names("load where nonzero unique meshgrid", "numpy.")


def _function(frame: Frame, name: str, arguments: Arguments) -> Value:
    if name in _RESHAPES and isinstance(tensor := arguments.get(0), Tensor):
        result = tensor.at(tensor.place)
        # Data keeps a dimension, but a tensor that was built as a vector may be left with none.
        result.rank = None if tensor.rank == 1 else tensor.rank
        return result
    if name in _SPLITS and isinstance(whole := arguments.get(0), Placed):
        return Sequence(None, whole.at(whole.place), is_list=True)
    if name in _SPLITS and arguments.get(0) is ARRAY:
        return Sequence(None, ARRAY, is_list=True)
    if arguments.get(None, "dtype") is external("builtins.object"):  # it holds anything as it is
        return unknown.call_opaque(frame, name, arguments)
    if name == "numpy.apply_along_axis":  # which only passes the others on
        hand_over(frame, Sequence([value for value, _ in arguments.positional[3:]]))
        arguments = arguments.with_positional(arguments.positional[:3])
    if name not in LEAVES_ALONE:
        is_number = name in REDUCES and len([*arguments]) == 1
        host.require_all(frame, arguments, Need.HOST_LIBRARY if is_number else Need.ARRAY)
    if _gives_a_tensor(name, arguments):
        origin = creation.on_host(frame, Conversion, arguments)
        # Another call may pass an array, and then get one, which has no `.to()`.
        origin.is_whole &= not any(frame.given(node)[1] for _, node in arguments)
        return Tensor((origin,), SOME)
    if len(arguments.positional) == 1 and not arguments.keywords:
        only = arguments.positional[0][0]
        if name in REDUCES or (name in ELEMENTWISE and widened(only) is NUMBER):
            return NUMBER
        if name in ELEMENTWISE:
            return ARRAY if only is ARRAY else Unknown()
    has_array = any(value is ARRAY or isinstance(value, Sequence) for value, _ in arguments)
    is_drawn = name.startswith("numpy.random.") and _has_size(arguments)
    is_array = has_array or is_drawn or name in MAKES_ARRAY
    return ARRAY if is_array and name not in _MAY_MAKE_SEVERAL else Unknown(is_from_numpy=True)


def _gives_a_tensor(name: str, arguments: Arguments) -> bool:
    """One that is no scalar."""
    given = [value for value, _ in arguments if widened(value) not in (NUMBER, ARRAY)]
    is_one_number = name in REDUCES and arguments.get(1, "axis") in (None, NONE)
    if name in WRAP_THEIR_RESULT and not is_one_number:
        given = [value for value, _ in arguments.positional[:1]]
    elif name not in UFUNCS:
        return False
    are_tensors = all(isinstance(one, Tensor) and one.is_certain for one in given)
    return are_tensors and any(map(rank_of, given))


def _choice(frame: Frame, name: str, arguments: Arguments) -> Value:
    """Of the project's objects, such as federated clients, it gives the very same."""
    population = arguments.get(0, "a")
    members = leaves(population) if isinstance(population, Sequence) else []
    if not population or not members or not all(isinstance(one, Instance) for one in members):
        return _function(frame, name, arguments)
    one = item_of(frame, population, arguments.node)
    return Sequence(None, one, is_subset=True) if arguments.get(1, "size") else one


def _has_size(arguments: Arguments) -> bool:
    return "size" in arguments.keywords or len(arguments.positional) > 2


def _draw(frame: Frame, generator: Instance, name: str, arguments: Arguments) -> Value | None:
    if f"numpy.random.{name}" in LEAVES_ALONE:
        return _function(frame, f"numpy.random.{name}", arguments)
    drawn = host.call_method(frame, generator, name, arguments)
    return ARRAY if drawn and _has_size(arguments) else drawn


OVERLAY = Overlay(
    functions={
        "numpy.random.default_rng numpy.random.RandomState": lambda _f, name, _a: Instance(name),
        "numpy.random.choice": _choice,
        "numpy.**.*": _function,
    },
    methods={"numpy.random.*": _draw},
    host_packages=("numpy",),
)
