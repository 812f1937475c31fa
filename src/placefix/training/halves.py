"""Following a tensor back to a model that ran under autocast."""

from __future__ import annotations

import ast

from placefix.semantic.caching import inferred, remembered
from placefix.semantic.nodes import method_of
from placefix.semantic.scopes import loads
from placefix.torchapi import operations
from placefix.torchapi.operation import Rank
from placefix.training.precision import AUTOCASTS
from placefix.training.program import Program
from placefix.training.tensors import (
    INHERITED,
    is_forward,
    is_from_a_batch,
    is_loss,
    number_type,
    operation,
    those_on_device,
)
from placefix.training.variables import definitions, ingredients, unpacked_from
from placefix.training.work import reach

_HALVED_LOSSES = {"torch.nn.HuberLoss", "torch.nn.PoissonNLLLoss"}


def may_be_half(program: Program, tensor: ast.expr) -> bool:
    queue = [tensor]
    for node in queue:
        if is_full_precision(program, node):
            continue
        if not is_forward(program, node):
            queue += (source for source in _sources(program, node) if source not in queue)
        elif node in _under_autocast(program) or _casts_inside(program, node):
            return True
    return False


@inferred(unknown=False)
def is_full_precision(program: Program, node: ast.expr) -> bool:
    """Whether autocast cannot have left it in bfloat16."""
    name, operands = operation(program, node)
    record = operations.operation(name)
    if record.is_full_precision or number_type(program, node) == "integer":
        return True
    if isinstance(node, ast.Call) and is_loss(program, node):
        return record.rank is not Rank.LOSS and not _HALVED_LOSSES & set(program.kinds(node.func))
    is_product = 1 in record.tensor_arguments or record.rank is Rank.MAY_DROP  # autocast lowers it
    if (
        record.dtype in INHERITED or record.moves or record.rank is Rank.REDUCED
    ) and not is_product:
        sources = operands[:1]
    elif isinstance(node, ast.BinOp):
        sources = those_on_device(program, node.left, node.right)
    elif isinstance(node, ast.Name) and not definitions(program, node):
        return is_from_a_batch(program, node)
    else:
        sources = definitions(program, node) or []
    return bool(sources) and all(is_full_precision(program, source) for source in sources)


def _sources(program: Program, node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Name):
        calls = (program.call_of(program.parent[use]) for use in loads(program, node))
        added = [c.args[0] for c in calls if c and c.args and method_of(c) in ("append", "extend")]
        return [*(ingredients(program, node) or unpacked_from(program, node)), *added]
    parts = [child for child in program.children[node] if isinstance(child, ast.expr)]
    own = parts[:1] if isinstance(node, ast.Subscript) else parts
    return definitions(program, node) or operation(program, node)[1][:1] or own


@remembered
def _under_autocast(program: Program) -> set[ast.AST]:
    """The code that may run under autocast: any `with` block, if one is kept in a variable."""
    made = [
        program.parent[node] for node in (*program.calls(*AUTOCASTS), *program.uncalled(*AUTOCASTS))
    ]
    regions = [
        program.statement_of(n) for n in made if isinstance(n, ast.withitem | ast.FunctionDef)
    ]
    if len(regions) < len(made):
        items = (
            item for item in program.every(ast.withitem) if not program.called(item.context_expr)
        )
        regions += map(program.statement_of, items)
    return set(reach(program, (part for region in regions for part in program.children[region])))


def _casts_inside(program: Program, forward: ast.expr) -> bool:
    nodes = (node for function in program.callees(forward) for node in program.within(function))
    return not _under_autocast(program).isdisjoint(nodes)
