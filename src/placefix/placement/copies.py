"""Whether a moved copy of a tensor would miss a write to the memory that the tensor shares."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.objects import Attribute, Batch, Instance, Model, is_in_model
from placefix.interpreter.origins import Argument, Assigned, Creation, Origin, Result, data_of
from placefix.placement.aliases import aliases, is_held, viewed
from placefix.placement.facts import PlacementFacts
from placefix.placement.locate import is_loop_variable
from placefix.placement.views import is_read_again, later_uses, reads_its_data
from placefix.placement.writes import may_write
from placefix.semantic.flow import assigned_to
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import argument, constant, is_store, same_code
from placefix.semantic.scopes import identifier
from placefix.semantic.signatures import passed_in


def would_miss_a_write(facts: PlacementFacts, origin: Origin) -> bool:
    """As in `t = torch.from_numpy(a); a[0] = 5`, or in `fill(t)`, where `fill` works in place."""
    model, node = origin.context.module.source.model, origin.node
    is_written = any(use.usage.is_written for use in facts.downstream(origin))
    if isinstance(origin, Attribute | Result):  # it lives on after this point
        return any(
            would_miss_a_write(facts, one) for one in origin.beginnings() if one is not origin
        )
    if is_written and any(
        type(one) is Batch and not one.loader.stacks for one in origin.beginnings()
    ):
        return True  # it is the data set's own
    if isinstance(origin, Argument) and _is_kept_and_written(facts, origin):
        return True
    if isinstance(origin, Assigned) and _is_its_base_written(facts, origin):
        return True
    if not isinstance(origin, Creation):
        is_read = not is_store(node) and is_read_again(model, node)
        return is_written and (is_read or _is_in_a_container(origin))
    if not origin.shares_memory or not isinstance(node, ast.Call) or not node.args:
        return False
    array = viewed(node.args[0])
    is_filled = any(is_written or may_write(model, use) for use in later_uses(model, array))
    is_filled = is_filled or _is_filled_by_its_owner(facts, origin, array)
    return is_filled or _is_filled_by_the_caller(facts, origin, array)


def is_shared_and_written(facts: PlacementFacts, attribute: Origin) -> bool:
    """Whether a model's move would part it from a caller's tensor, or from another attribute."""
    since, own = attribute.snapshot.time, set(facts.downstream(attribute))
    if any(one.usage.written_at > since for one in attribute.upstream() if one not in own):
        return True
    model, function = attribute.context.module.source.model, attribute.snapshot.function
    names = model.attributes(attribute.name) if isinstance(attribute, Attribute) else []
    if any(_is_kept_by_another(model, one) for one in names if not is_store(one)):
        return True
    reads = (one for one in names if function and model.scope_of(one) is function.node)
    sharing = own.union(*map(facts.downstream, attribute.upstream()))
    is_kept_twice = (
        any(_is_kept_again(model, one) for one in reads if not is_store(one))
        or any(isinstance(one, Attribute) and one not in own for one in sharing)
        or any(isinstance(one, Argument) and not is_in_model(one.context) for one in own)
    )
    return is_kept_twice and any(one.usage.written_at > since for one in sharing)


def _is_in_a_container(origin: Origin) -> bool:
    """Like `state["mean"]`, or the `mean` of `for mean in means`. A batch is not used again."""
    if any(isinstance(one, Batch) for one in origin.beginnings()):
        return False
    is_a_part = is_held(origin.node) and not isinstance(origin.node, ast.Name)
    return is_a_part or is_loop_variable(origin.snapshot, origin.node)


def _is_kept_and_written(facts: PlacementFacts, argument: Argument) -> bool:
    """As in `net = Net(table); table *= 2`, where the model keeps what it is given."""
    writes = (one.usage.written_at > argument.snapshot.time for one in argument.upstream())
    return is_kept(facts, argument) and any(writes)


def is_kept(facts: PlacementFacts, origin: Origin) -> bool:
    return any(isinstance(one, Attribute) for one in facts.downstream(origin))


def _is_kept_by_another(model: SemanticModel, tensor: ast.Attribute) -> bool:
    """As in `self.masks = [layer.mask for layer in layers]`, whose writes no run can trace."""
    match model.statement_of(tensor):
        case ast.Assign([ast.Attribute(keeper)]):
            return not same_code(keeper, tensor.value) and _is_kept_again(model, tensor)
    return False


def _is_kept_again(model: SemanticModel, tensor: ast.expr) -> bool:
    """As in `self.head = self.memory[0]` and `self.states = [self.hidden]`."""
    statement = model.statement_of(tensor)
    own = (node for node, _ in aliases(model, tensor) if model.statement_of(node) is statement)
    return any(assigned_to(model, node) for node in own)


def shares_what_is_written(facts: PlacementFacts, model: Model) -> bool:
    """As a loss does with class weights that the program updates in place."""
    return any(map(_trains_a_table_in_use, model.family())) or any(
        use.usage.written_at > built.time
        for member in model.family()
        if (built := member.call_site and member.call_site.snapshot)
        for origin in member.history.borrowed
        for use in facts.downstream(origin)
    )


def _trains_a_table_in_use(layer: Model) -> bool:
    """As after `Embedding.from_pretrained(table, freeze=False)`, where `table` is read again."""
    site = layer.call_site
    if not (site and site.snapshot and layer.history.borrowed and site.node.args):
        return False
    model, table = site.snapshot.context.module.source.model, site.node.args[0]
    is_trained = constant(argument(site.node, 1, "freeze")) is False
    uses = later_uses(model, table) if is_trained else []
    return any(reads_its_data(model, use) for use in uses)


def _is_filled_by_its_owner(facts: PlacementFacts, origin: Origin, array: ast.expr) -> bool:
    """As in `seen = torch.from_numpy(env.state)`, ahead of a loop in which `env` updates that."""
    model = origin.context.module.source.model
    if not isinstance(array, ast.Attribute) or model.is_in_loop(array):
        return False
    points = (one.statement for one in facts.meetings_of(origin) if one.context is origin.context)
    writes = (may_write(model, use) for use in model.attributes(array.attr))
    return (is_kept(facts, origin) or any(map(model.is_in_loop, points))) and any(writes)


def _is_filled_by_the_caller(facts: PlacementFacts, origin: Origin, array: ast.expr) -> bool:
    """As in `net = Net(table); table *= 2`, where the callee makes the tensor of `table`."""
    if (function := origin.snapshot.function) is None:
        return False
    for call, snapshot in _calls_that_give(facts, origin):
        given = passed_in(call, function.node.args, has_receiver=function.takes_a_receiver)
        model = snapshot.context.module.source.model
        passed = (node for one, node in given.items() if one.arg == identifier(array))
        uses = (use for one in passed if one in model for use in later_uses(model, viewed(one)))
        if any(may_write(model, use) for use in uses):
            return True
    return False


def _calls_that_give(facts: PlacementFacts, origin: Origin) -> Iterator[tuple[ast.Call, Snapshot]]:
    """The one that builds the object which keeps it, and those outside loops that return it."""
    owner, function = origin.context.receiver, origin.snapshot.function
    site = owner.call_site if isinstance(owner, Instance) else None
    if site and site.snapshot and function and function.name == "__init__":
        yield site.node, site.snapshot
    for use in facts.downstream(origin):
        is_own = isinstance(use, Result) and use.context is origin.context.caller
        model = use.context.module.source.model
        if is_own and isinstance(use.node, ast.Call) and not model.is_in_loop(use.node):
            yield use.node, use.snapshot


def _is_its_base_written(facts: PlacementFacts, view: Assigned) -> bool:
    """As in `row = table[0]; table.fill_(7)`, by whichever name."""
    sharing = {use for base in data_of((view,)) for use in facts.downstream(base)}
    return any(use.usage.is_written for use in sharing.difference(facts.downstream(view)))
