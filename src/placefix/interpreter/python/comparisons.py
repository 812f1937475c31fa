"""Comparisons: those with a known outcome, those about the device, and those of tensors."""

from __future__ import annotations

import ast
from itertools import permutations

from placefix.interpreter.arguments import Operand
from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Attribute, Loader
from placefix.interpreter.operations import meetings
from placefix.interpreter.origins import has_parts
from placefix.interpreter.places import is_off_host, may_be_on_host
from placefix.interpreter.python import operators
from placefix.interpreter.python.conditions import device_test, note_doubt
from placefix.interpreter.values import (
    ARRAY,
    DEFAULT_CPU,
    FALSE,
    FIRST_COUNT,
    HOST_TYPE,
    NONE,
    NUMBER,
    SHAPE,
    TEXT,
    TRUE,
    TYPE_TEST,
    Certainty,
    Constant,
    Device,
    DeviceTest,
    External,
    Mapping,
    Other,
    Sequence,
    Tensor,
    TypeName,
    Unknown,
    Value,
    constant_of,
    external,
    is_certain,
    widened,
)
from placefix.semantic.conditions import COMPARISONS
from placefix.semantic.guesses import looks_like_count
from placefix.semantic.nodes import constant, field_name
from placefix.semantic.scopes import identifier
from placefix.semantic.signatures import named_parameters
from placefix.torchapi.devices import DEVICE_WORDS
from placefix.torchapi.names import names

_NO_TENSORS = frozenset(map(external, ("numpy.ndarray", *names("list tuple dict", "builtins."))))


def compare(frame: Frame, node: ast.Compare) -> Value:
    operands: list[Operand] = [(frame.evaluate(n), n) for n in (node.left, *node.comparators)]
    operator, left, right = node.ops[0], operands[0][0], operands[1][0]
    if right is NONE and isinstance(operator, ast.Is | ast.IsNot):
        _note_test_for_none(frame, left)
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Unknown) and widened(other) is NUMBER:
            one.is_tested = True
    if len(operands) == 2 and (outcome := _known_outcome(frame, node, left, right)) is not None:
        return TRUE if outcome else FALSE
    if isinstance(operator, ast.Is | ast.IsNot):
        note_doubt(left)
        is_about_option = not isinstance(left, Device) and not (
            isinstance(left, Unknown) and left.is_device
        )
        return DeviceTest() if is_about_option and device_test(operands[0]) else TYPE_TEST
    if isinstance(left, TypeName) and isinstance(right, TypeName):
        is_apart = any(
            may_be_on_host(a.place) and is_off_host(b.place) for a, b in permutations((left, right))
        )
        return (
            DeviceTest(isinstance(operator, ast.NotEq), is_assumed=True) if is_apart else TYPE_TEST
        )
    compared = [one for one in (left, right) if not isinstance(one, Mapping)]  # by its keys
    if any(map(device_test, operands)) or any(map(_names_a_device, compared)):
        return DeviceTest(_truth_on_gpu(node), is_about_several=_asks_for_several(node))
    is_a_search = isinstance(operator, ast.In | ast.NotIn)  # as in `"--eval" in sys.argv`
    if isinstance(left, External) or (isinstance(right, External) and not is_a_search):
        return TYPE_TEST
    if is_a_search and all(type(one) is Tensor for one in (left, right)):
        meetings.combine(frame, node, operands[:2])
    is_elementwise = len(operands) == 2 and not is_a_search
    if not is_elementwise or isinstance(left, Sequence) or isinstance(right, Sequence):
        return NUMBER
    if left is ARRAY and widened(right) is TEXT:
        return ARRAY
    result = operators.apply(frame, node, operands[0], operands[1], operator)
    if isinstance(result, Tensor):
        result.has_graph = False
    return NUMBER if result in (TEXT, SHAPE) else result


def _note_test_for_none(frame: Frame, value: Value) -> None:
    """What the program asks about may be None, whatever an annotation or a loader suggests."""
    if isinstance(value, Unknown) and has_parts(value.place) and not value.parts:
        value.alternative = value.alternative or Other.NONE
    elif isinstance(value, Tensor) and value in frame.notes.unknown_arguments:
        value.certainty, value.alternative = Certainty.UNLESS_NONE, Other.NONE


def _truth_on_gpu(test: ast.Compare) -> bool | None:
    """True for `device.type == "cuda"`, `device.type != "cpu"` and `len(gpus) == 1`."""
    match test:
        case ast.Compare(count, [ast.Eq()], [ast.Constant(1)]):
            return isinstance(count, ast.Call) or looks_like_count(field_name(count)) or None
    named = [
        word
        for side in (test.left, *test.comparators)
        if (word := constant(side)) in ("cuda", "cpu")
    ]
    if len(named) != 1 or not isinstance(test.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
        return None
    return (named[0] == "cuda") == isinstance(test.ops[0], ast.Eq | ast.In)


def _asks_for_several(test: ast.Compare) -> bool:
    match test.ops, test.comparators:
        case ([ast.Gt() | ast.LtE()], [ast.Constant(1)]) | (
            [ast.GtE() | ast.Lt()],
            [ast.Constant(2)],
        ):
            return True
    return False


def _names_a_device(value: Value) -> bool:
    return any(type(one) is Device or constant_of(one) in DEVICE_WORDS for one in leaves(value))


def _known_outcome(frame: Frame, node: ast.Compare, left: Value, right: Value) -> bool | None:
    operator, ordering = node.ops[0], COMPARISONS.get(type(node.ops[0]))
    if isinstance(operator, ast.Is | ast.IsNot) and right is NONE:
        is_none = _is_none(left)
        return None if is_none is None else is_none == isinstance(operator, ast.Is)
    if left is external("torch.Tensor") and right in _NO_TENSORS:  # `type(x) == list`
        return isinstance(operator, ast.NotEq | ast.IsNot)
    if left is HOST_TYPE and isinstance(node.comparators[0], ast.Constant) and ordering:
        return (constant_of(right) == "cpu") == isinstance(operator, ast.Eq)
    one, other = constant_of(left), constant_of(right)
    if one == "cpu" and isinstance(other, str) and isinstance(operator, ast.Eq | ast.NotEq):
        return None if left is DEFAULT_CPU else (one == other) == isinstance(operator, ast.Eq)
    is_known = FIRST_COUNT in (left, right) or {left, right} <= {TRUE, FALSE}
    if is_known and ordering and isinstance(one, int) and isinstance(other, int):
        return ordering(one, other)
    if isinstance(one, str) and isinstance(other, str):
        return _picks_a_mode(frame, node, one, other)
    return _counts_arguments(frame, node)


def _picks_a_mode(frame: Frame, test: ast.Compare, one: str, other: str) -> bool | None:
    """`kind == "numpy"`, where this call gives the parameter. A global may be for users to edit."""
    function = frame.context.function
    if function is None or one in DEVICE_WORDS or other in DEVICE_WORDS:
        return None
    is_given = identifier(test.left) in {each.arg for each in named_parameters(function.node.args)}
    if not is_given or not isinstance(test.ops[0], ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
        return None
    return (one == other) == isinstance(test.ops[0], ast.Eq | ast.Is)


def _counts_arguments(frame: Frame, test: ast.Compare) -> bool | None:
    """`len(tensors) == 1`, in a call of `def shuffle(*tensors)`."""
    function = frame.context.function
    if function is None or function.node.args.vararg is None:
        return None
    match test, frame.variables.get(function.node.args.vararg.arg):
        case (
            ast.Compare(
                ast.Call(ast.Name("len"), [ast.Name(name)]), [sign], [ast.Constant(int(n))]
            ),
            Sequence(list(given), is_list=False),
        ) if name == function.node.args.vararg.arg and type(sign) in COMPARISONS:
            return COMPARISONS[type(sign)](len(given), n)
    return None


def _is_none(value: Value) -> bool | None:
    if isinstance(value, Constant):
        return value.value is None
    if isinstance(value, Tensor) and any(isinstance(root, Attribute) for root in value.place):
        return None  # other code may have cleared it
    return False if is_certain(value) or isinstance(value, Loader) else None
