"""Whether a model's output at a position depends only on the positions up to it.

Then padding on the right changes nothing. It holds if every layer and operation works position by
position, apart from attention with a causal mask.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.definitions import Class
from placefix.semantic.conditions import is_none_test, runs_only_if
from placefix.semantic.flow import assigned_value
from placefix.semantic.nodes import argument, constant, is_store, method_of, root_of, same_code
from placefix.semantic.scopes import is_receiver, loads, stores, variable_of
from placefix.semantic.search import reachable
from placefix.torchapi.layers import CONTAINERS
from placefix.torchapi.names import names
from placefix.training.generation import takes_the_last
from placefix.training.items import source_of_item
from placefix.training.program import Program
from placefix.training.tensors import is_forward, is_loss, operation

_LAYERS = CONTAINERS | names(
    "Dropout Embedding GELU Identity LayerNorm Linear Parameter RMSNorm ReLU SiLU Sigmoid Tanh"
)
_BY_POSITION = names(
    """arange contiguous dropout float gelu layer_norm linear pow relu rms_norm rsqrt sigmoid silu
    size sqrt tanh to type_as unsqueeze"""
)
_ALONG_FEATURES = {"cat": 1, "chunk": 2, "mean": 1, "split": 2, "var": 1}  # the position of `dim`
_IN_ATTENTION = names(
    "masked_fill matmul permute reshape scaled_dot_product_attention softmax transpose view"
)


def is_causal(program: Program, forward: ast.FunctionDef) -> bool:
    """A `forward` may also keep only its last position, which the caller has to deal with."""
    model = program.class_of(forward)
    classes = list(reachable([model] if model else [], lambda cls: _parts(program, cls)))
    entries = (f for cls in classes for f in _methods(cls, "forward"))
    functions = reachable(entries, lambda function: _helpers(program, function))
    return (
        bool(classes)
        and all(_has_plain_layers(program, cls) for cls in classes)
        and all(_keeps_positions_apart(program, f, f is forward) for f in functions)
    )


def _methods(cls: ast.ClassDef, name: str) -> list[ast.FunctionDef]:
    return [f for f in cls.body if isinstance(f, ast.FunctionDef) and f.name == name]


def _constructions(program: Program, cls: ast.ClassDef) -> Iterator[ast.Call]:
    for initializer in _methods(cls, "__init__"):
        yield from program.within(initializer, ast.Call)


def _parts(program: Program, cls: ast.ClassDef) -> Iterator[ast.ClassDef]:
    """The project's classes that it makes instances of."""
    for call in _constructions(program, cls):
        yield from (v.node for v in program.values(call.func) if type(v) is Class)


def _helpers(program: Program, function: ast.FunctionDef) -> Iterator[ast.FunctionDef]:
    for call in program.within(function, ast.Call):
        yield from (f for f in program.callees(call) if isinstance(f, ast.FunctionDef))


def _has_plain_layers(program: Program, cls: ast.ClassDef) -> bool:
    def is_plain(call: ast.Call) -> bool:
        package, _, name = program.called(call).rpartition(".")
        if package == "torch.nn":
            return name in _LAYERS
        if package:
            return package.partition(".")[0] in ("builtins", "math", "torch")
        # Any other function of the project could make any layer.
        is_class = any(type(value) is Class for value in program.values(call.func))
        is_method = method_of(call) and (not program.callees(call) or is_forward(program, call))
        return bool(is_class or is_method or program.as_statement(call)) or _is_count(program, call)

    lambdas = (node for f in _methods(cls, "__init__") for node in program.within(f, ast.Lambda))
    return (
        [program.name_of(base) for base in cls.bases] == ["torch.nn.Module"]
        and all(map(is_plain, _constructions(program, cls)))
        and all(_chains_layers(program, node.body) for node in lambdas)
    )


def _chains_layers(program: Program, node: ast.expr) -> bool:
    """`mlp.out(mlp.hidden(x))`."""
    match node:
        case ast.Call(ast.Attribute(owner), [given], []) if not program.name_of(owner):
            root, inner = root_of(owner), program.scope_of(node)
            is_own = isinstance(root, ast.Name) and variable_of(program, root).scope is not inner
            return is_own and _chains_layers(program, given)
    return isinstance(node, ast.Name)


def _is_count(program: Program, call: ast.Call) -> bool:
    """Whether its result is only computed with, as a number of parameters is."""
    return isinstance(program.parent[call], ast.BinOp | ast.FormattedValue)


def _keeps_positions_apart(program: Program, function: ast.FunctionDef, is_entry: bool) -> bool:
    losses = [call for call in program.within(function, ast.Call) if is_loss(program, call)]
    unused = [*losses, *(_skipped(program, function) if is_entry else ())]
    attends = _has_causal_mask(program, function)
    for node in (n for statement in function.body for n in program.within(statement, ast.expr)):
        if any(program.is_within(node, code) for code in unused):
            continue
        match node:
            case ast.BinOp(_, ast.MatMult()) | ast.Attribute(_, "T" | "mT"):
                is_fit = attends
            case ast.Subscript(ast.Attribute(_, "shape")):
                is_fit = True
            case ast.Subscript(table):
                is_fit = is_receiver(program, root_of(table)) or (
                    is_entry and bool(takes_the_last(node))
                )
            case ast.Call():
                is_fit = _is_fit(program, node, attends)
            case _:
                is_fit = True
        if not is_fit:
            return False
    return True


def _skipped(program: Program, forward: ast.FunctionDef) -> Iterator[ast.AST]:
    """What does not run when it is given tokens alone: the code under `if targets is not None`."""
    parameters = forward.args.args[::-1]
    for parameter, default in zip(parameters, forward.args.defaults[::-1], strict=False):
        if same_code(default, ast.Constant(None)) and not stores(program, parameter):
            for use in loads(program, parameter):
                if isinstance(test := program.parent[use], ast.Compare) and is_none_test(test):
                    yield from runs_only_if(program, test, isinstance(test.ops[0], ast.IsNot))


def _is_fit(program: Program, call: ast.Call, attends: bool) -> bool:
    name, operands = operation(program, call)
    if program.called(call).startswith(("builtins.", "math.")):
        return program.called(call) not in ("builtins.sum", "builtins.reversed")
    if program.callees(call) or _is_own_layer(program, call.func):
        return True
    if name in _ALONG_FEATURES:
        position = _ALONG_FEATURES[name] - (not program.called(call))
        match argument(call, position, "dim"):
            case ast.Constant(2) | ast.UnaryOp(ast.USub(), ast.Constant(1)):
                return True
        return False
    return bool(operands) and (name in _BY_POSITION or (attends and name in _IN_ATTENTION))


def _is_own_layer(program: Program, node: ast.expr) -> bool:
    """`self.layer`, or an item of `self.layers`, if the class makes it and is not handed it."""
    if isinstance(node, ast.Name) and not is_receiver(program, node):
        sources = [source_of_item(program, store) for store in stores(program, node)]
        return bool(sources) and all(s is not None and _is_own_layer(program, s) for s in sources)
    while isinstance(node, ast.Attribute) and not is_receiver(program, node.value):
        node = node.value
    if not isinstance(node, ast.Attribute):
        return False
    same = (
        n for n in program.attributes(node.attr) if program.class_of(n) is program.class_of(node)
    )
    values = [assigned_value(program, n) for n in same if is_store(n)]
    return bool(values) and all(isinstance(value, ast.Call | ast.Lambda) for value in values)


def _has_causal_mask(program: Program, function: ast.FunctionDef) -> bool:
    """Whether it attends, and every attention in it hides the later positions."""
    verdicts = []
    calls = {call: operation(program, call)[0] for call in program.within(function, ast.Call)}
    is_masked = any(_hides_the_future(program, c) for c in calls if calls[c] == "masked_fill")
    for call, name in calls.items():
        if name == "scaled_dot_product_attention":
            verdicts.append(constant(argument(call, 5, "is_causal")) is True)
        elif name == "softmax":
            verdicts.append(is_masked)
    return bool(verdicts) and all(verdicts)


def _hides_the_future(program: Program, call: ast.Call) -> bool:
    """`scores.masked_fill(self.mask[...] == 0, float("-inf"))`, with a buffer made by `tril`."""
    match call.args:
        case [
            ast.Compare(ast.Subscript(ast.Attribute(_, name)), [ast.Eq()], [ast.Constant(0)]),
            ast.Call(_, [ast.Constant("-inf")]),
        ]:
            return any(
                program.called(part) == "torch.tril" and len(part.args) == 1 and not part.keywords
                for made, _ in program.method_calls("register_buffer")
                if program.class_of(made) is program.class_of(call)
                and constant(argument(made, 0, "name")) == name
                for part in program.within(made, ast.Call)
            )
    return False
