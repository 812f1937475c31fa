"""Python's operators, on tensors and on everything else."""

from __future__ import annotations

import ast
import operator as python
from collections.abc import Callable
from itertools import permutations

from placefix.interpreter.arguments import Operand
from placefix.interpreter.contents import leaves
from placefix.interpreter.definitions import Class
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join_optional
from placefix.interpreter.objects import Attribute, Loader, Model, place_of
from placefix.interpreter.observations import Need
from placefix.interpreter.operations import containers, host, meetings, models
from placefix.interpreter.places import is_chosen, is_off_host, may_be_on_host
from placefix.interpreter.proofs import is_tensor, prove_tensor, prove_tensor_or_array
from placefix.interpreter.python.conditions import device_test, note_doubt, truth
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
    Choice,
    Constant,
    Device,
    DeviceTest,
    External,
    Mapping,
    Other,
    Placed,
    Sequence,
    Tensor,
    TypeName,
    Unknown,
    Value,
    constant_of,
    external,
    has_shape,
    is_certain,
    widened,
)
from placefix.semantic.guesses import looks_like_count
from placefix.semantic.nodes import constant, field_name
from placefix.semantic.scopes import identifier
from placefix.semantic.signatures import named_parameters
from placefix.torchapi.devices import DEVICE_WORDS
from placefix.torchapi.names import names

_ORDERINGS: dict[type[ast.cmpop], Callable[[int, int], bool]] = {
    ast.Eq: python.eq,
    ast.NotEq: python.ne,
    ast.Lt: python.lt,
    ast.LtE: python.le,
    ast.Gt: python.gt,
    ast.GtE: python.ge,
}
_NO_TENSORS = frozenset(map(external, ("numpy.ndarray", *names("list tuple dict", "builtins."))))


def binary(frame: Frame, node: ast.BinOp) -> Value:
    left, right = frame.evaluate(node.left), frame.evaluate(node.right)
    if left is NUMBER and right is NUMBER:
        return NUMBER
    if isinstance(node.op, ast.BitOr) and isinstance(left, External | Class | Choice):
        return Choice((left, right))  # a union of types
    return _apply(frame, node, (left, node.left), (right, node.right), node.op)


def in_place(frame: Frame, node: ast.AugAssign, target: Value, change: Value) -> Value:
    if isinstance(target, Mapping):
        target.is_changed = True
    if isinstance(target, Sequence) and target.is_list:
        containers.extend(frame, target, change, node.value)
        return target
    if isinstance(target, Model) and isinstance(target.contents, Sequence):  # an `nn.ModuleList`
        containers.extend(frame, target.contents, change, node.value)
        models.adopt(target, target.contents)
        return target
    if target is ARRAY and isinstance(change, Tensor) and change.rank and not change.has_graph:
        host.require(frame, Need.HOST_LIBRARY, node.value, (change, node.value))
        return ARRAY
    if frame.caller and is_chosen(place_of(target)):  # so a `.cpu()` would break this call
        frame.observations.unconvertible.add((frame.run.entry, node.value))
    result = _apply(frame, node, (target, node.target), (change, node.value), node.op)
    if not isinstance(result, Tensor):
        return result
    if isinstance(target, Tensor) and target.is_certain and not may_be_on_host(target.place):
        target.has_graph |= result.has_graph
        return target
    is_into_container = isinstance(node.target, ast.Subscript) and isinstance(change, Tensor)
    if is_into_container and is_chosen(result.place):
        result.insertions += (containers.insertion_of(frame, node.value, result, is_certain=True),)
    return result


def _apply(
    frame: Frame, node: ast.expr | ast.stmt, left: Operand, right: Operand, operator: ast.AST
) -> Value:
    one, other = left[0], right[0]
    if isinstance(one, Sequence) or isinstance(other, Sequence):
        return _on_sequences(one, other, operator)
    kinds = widened(one), widened(other)
    if isinstance(one, Device):
        return one if isinstance(operator, ast.Add | ast.Mod) else TEXT  # `"cuda:" + index`
    if TEXT in kinds:
        return TEXT
    if not isinstance(one, Placed) and not isinstance(other, Placed):
        return ARRAY if ARRAY in kinds else SHAPE if SHAPE in kinds else NUMBER
    is_update, is_product = isinstance(node, ast.AugAssign), isinstance(operator, ast.MatMult)
    has_tensor = isinstance(one, Tensor) or isinstance(other, Tensor)
    if is_product and has_tensor:
        prove_tensor_or_array(one, frame.branch)
        prove_tensor_or_array(other, frame.branch)
    for value in () if isinstance(node, ast.Compare) else (one, other):
        if type(value) is Tensor and value.is_tensor_or_none:
            prove_tensor(value, frame.branch)
    if isinstance(one, Tensor) and (is_update or kinds[1] is NUMBER):
        left = one.without_insertions(), left[1]  # this works on a Python number just as well
    # `totals[i] += x` on a number stores the sum, and updates no tensor.
    in_place = is_update and (
        one.is_certain if type(one) is Tensor else is_tensor(one, frame.branch)
    )
    result = meetings.combine(
        frame, node, (left, right), scalars_pass=not is_product, in_place=in_place
    )
    if is_product and result.rank == 1:
        result.rank = None
    insertions = one.insertions if isinstance(one, Tensor) else ()
    if is_tensor(one, frame.branch) or is_tensor(other, frame.branch):
        result.insertions = insertions if is_update else ()
        return result
    alternative = _alternative(one, other)
    if has_tensor:
        result.insertions = insertions
        return result.as_doubtful(alternative)
    if ARRAY in kinds:
        return ARRAY
    basis = next((side for side in (one, other) if isinstance(side, Unknown)), None)
    unknown = Unknown(result.place, result.rank, basis=basis, alternative=alternative)
    unknown.same_type_as = basis if NUMBER in kinds else None
    unknown.has_shape = has_shape(one) or has_shape(other)
    return unknown


def _alternative(*operands: Value) -> Other | None:
    """`clock + step` may be a number if `clock` may, since `step` is not sure to be a tensor."""
    doubts = (one.alternative for one in operands if isinstance(one, Placed))
    return next((doubt for doubt in doubts if doubt in (Other.NUMBER, Other.ARRAY)), None)


def _on_sequences(one: Value, other: Value, operator: ast.AST) -> Value:
    if isinstance(one, Tensor) or isinstance(other, Tensor) or ARRAY in (one, other):
        return one if isinstance(other, Sequence) else other
    sequences = [side for side in (one, other) if isinstance(side, Sequence)]
    is_joined, is_list = isinstance(operator, ast.Add), sequences[0].is_list
    if is_joined and len(sequences) == 2 and all(s.items is not None for s in sequences):
        return Sequence([item for s in sequences for item in s.items or ()], None, is_list)
    is_open = is_joined and len(sequences) == 1 and SHAPE not in (one, other)
    rest: Value | None = Unknown() if is_open else None
    for sequence in sequences:
        rest = join_optional(rest, element_of(sequence))
    joined = Sequence(None, rest and widened(rest), is_list)
    if is_joined and len(sequences) == 2:
        containers.keep_apart(joined, [one for side in sequences for one in side.kinds()])
    return joined


def unary(frame: Frame, node: ast.UnaryOp) -> Value:
    value = frame.evaluate(node.operand)
    if isinstance(node.op, ast.Not):
        outcome = truth(value)
        asked = device_test((value, node.operand))
        if asked and (outcome is None or asked.is_assumed):
            return asked.negated()
        unknown = TYPE_TEST if value is TYPE_TEST else NUMBER
        return unknown if outcome is None else FALSE if outcome else TRUE
    if isinstance(node.op, ast.USub) and type(number := constant_of(value)) is int:
        return Constant(-number)
    return widened(value)


def compare(frame: Frame, node: ast.Compare) -> Value:
    operands: list[Operand] = [(frame.evaluate(n), n) for n in (node.left, *node.comparators)]
    operator, left, right = node.ops[0], operands[0][0], operands[1][0]
    if (outcome := _counts_arguments(frame, node)) is not None:
        return TRUE if outcome else FALSE
    if len(operands) == 2 and (outcome := _known_outcome(node, left, right)) is not None:
        return TRUE if outcome else FALSE
    if len(operands) == 2 and (outcome := _picks_a_mode(frame, node, left, right)) is not None:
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
    if any(map(device_test, operands)) or _names_a_device(left) or _names_a_device(right):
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
    result = _apply(frame, node, operands[0], operands[1], operator)
    if isinstance(result, Tensor):
        result.has_graph = False
    return NUMBER if result in (TEXT, SHAPE) else result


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


def _known_outcome(node: ast.Compare, left: Value, right: Value) -> bool | None:
    operator, ordering = node.ops[0], _ORDERINGS.get(type(node.ops[0]))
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
    return None


def _picks_a_mode(frame: Frame, test: ast.Compare, left: Value, right: Value) -> bool | None:
    """`kind == "numpy"`, where this call gives the parameter. A global may be for users to edit."""
    function, words = frame.context.function, (constant_of(left), constant_of(right))
    if function is None or not all(isinstance(w, str) and w not in DEVICE_WORDS for w in words):
        return None
    is_given = any(one.arg == identifier(test.left) for one in named_parameters(function.node.args))
    if not is_given or not isinstance(test.ops[0], ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
        return None
    return (words[0] == words[1]) == isinstance(test.ops[0], ast.Eq | ast.Is)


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
        ) if name == function.node.args.vararg.arg and type(sign) in _ORDERINGS:
            return _ORDERINGS[type(sign)](len(given), n)
    return None


def _is_none(value: Value) -> bool | None:
    if isinstance(value, Constant):
        return value.value is None
    if isinstance(value, Tensor) and any(isinstance(root, Attribute) for root in value.place):
        return None  # other code may have cleared it
    return False if is_certain(value) or isinstance(value, Loader) else None
