"""Turns the plain attributes of a module into buffers, which follow its `.to()`."""

from __future__ import annotations

import ast

from placefix.interpreter import bodies
from placefix.interpreter.causes import is_being_built
from placefix.interpreter.facts import Facts, Meeting
from placefix.interpreter.places import Origin, OriginKind, origins_of
from placefix.interpreter.python import classes
from placefix.interpreter.values import Class
from placefix.model.changes import Change, InsertStatement, Replace, ReplaceAround
from placefix.torchapi.distributions import PARAMETERS_OF_DISTRIBUTIONS

Assignment = ast.Assign | ast.AnnAssign


def sole_assignment(facts: Facts, attribute: Origin) -> tuple[Assignment, str] | None:
    """The `self.name = ...` that alone sets the attribute, and its `self`.

    None unless every use can bear the move, and nothing but `nn.Module` manages the buffers.
    """
    statement, function = attribute.snapshot.statement, attribute.snapshot.frame.function
    if not isinstance(statement, Assignment) or statement.value is not attribute.node:
        return None
    target, *more = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    if more or not isinstance(target, ast.Attribute) or not isinstance(target.value, ast.Name):
        return None
    if function is None or function.name != "__init__" or function.owner is None:
        return None
    file, cls = attribute.snapshot.file, function.owner
    before = file.text[file.span(function.node).start : file.span(statement).start]
    bases = [base for base in classes.ancestry(cls) if type(base) is Class]
    for base in bases:
        bodies.restore(base.frame.module)
    lines = [base.node for base in bases]
    stores = [
        node
        for line in lines
        for node in ast.walk(line)
        if type(node) is ast.Attribute and node.attr == target.attr and type(node.ctx) is ast.Store
    ]
    # `from_pretrained` builds models without their data and casts their buffers.
    is_managed = classes.find_member(cls, "from_pretrained") or any(
        base.startswith(("transformers.", "diffusers.")) for base in classes.library_bases(cls)
    )
    if (
        len(stores) > 1
        or ".__init__(" not in before
        or is_managed
        or classes.find_member(cls, target.attr)
    ):
        return None
    if type(attribute.node) is ast.Name and facts.may_lack_a_device(
        attribute.snapshot, attribute.node, (attribute,)
    ):
        return None  # or be a parameter, which would stop training
    uses = [use for twin in facts.every_context_of(attribute) for use in twin.downstream()]
    if any(use.needs_host or use.escapes for use in uses):
        return None
    return statement, target.value.id


def register_buffers(facts: Facts, meeting: Meeting) -> list[Change] | None:
    """Register the attributes behind a stray, and those that they are combined with."""
    group = origins_of(meeting.stray.place)
    attributes: dict[Origin, None] = {}
    for origin in group:
        found = [o for o in origin.upstream() if o.step is OriginKind.ATTRIBUTE][:1]
        for attribute in (o for o in found if o not in attributes):
            attributes[attribute] = None
            contexts = facts.every_context_of(attribute)
            uses = [use for twin in contexts for use in twin.downstream()]
            inside = [
                p
                for use in uses
                for p in use.partners
                if not is_being_built(p.snapshot.frame) or p.step is OriginKind.ATTRIBUTE
            ]
            group += [partner for partner in inside if partner not in group]
        if not found:
            return None
    changes: list[Change] = []
    for attribute in attributes:
        sole = sole_assignment(facts, attribute)
        if sole is None or not all(twin.is_whole for twin in facts.contexts_of(attribute)):
            return None
        file, (statement, owner) = attribute.snapshot.file, sole
        head = f"{owner}.register_buffer({file.quote}{attribute.name}{file.quote}, "
        changes.append(ReplaceAround(file, statement, attribute.node, head, ", persistent=False)"))
    return changes


def rebuild_from_buffers(facts: Facts, attribute: Origin) -> list[Change] | None:
    """Keep a distribution's tensors as buffers, and build it in a property."""
    sole, file = sole_assignment(facts, attribute), attribute.snapshot.file
    function = attribute.snapshot.frame.function
    if sole is None or function is None or isinstance(function.node, ast.Lambda):
        return None
    statement, owner = sole
    buffers: dict[str, ast.expr] = {}
    built = _from_buffers(attribute, attribute.node, owner, buffers)
    if built is None or not buffers:
        return None
    q = file.quote
    registrations = (
        f"{owner}.register_buffer({q}{name}{q}, {file.code(node)}, persistent=False)"
        for name, node in buffers.items()
    )
    getter = f"\n@property\ndef {attribute.name}({owner}):\n    return {built}"
    return [
        Replace(file, statement, "\n".join(registrations)),
        InsertStatement(file, function.node, "after", getter),
    ]


def _from_buffers(
    attribute: Origin, call: ast.expr, owner: str, buffers: dict[str, ast.expr]
) -> str | None:
    """Code for a distribution whose tensors are read from `buffers`, which this fills."""
    file = attribute.snapshot.file
    if type(call) is not ast.Call or not all(keyword.arg for keyword in call.keywords):
        return None
    names = PARAMETERS_OF_DISTRIBUTIONS.get(file.code(call.func).rpartition(".")[2])
    if names is None or len(call.args) > len(names):
        return None
    given = [("", name, node) for name, node in zip(names, call.args, strict=False)]
    given += [(f"{keyword.arg}=", str(keyword.arg), keyword.value) for keyword in call.keywords]
    arguments = []
    for prefix, name, node in given:
        buffer = f"{attribute.name}_{name}"
        if type(node) is ast.Constant:
            arguments.append(prefix + file.code(node))
        elif (
            node in attribute.tensor_arguments and buffer not in file.text and buffer not in buffers
        ):
            buffers[buffer] = node
            arguments.append(f"{prefix}{owner}.{buffer}")
        elif inner := _from_buffers(attribute, node, owner, buffers):
            arguments.append(prefix + inner)
        else:
            return None
    return f"{file.code(call.func)}({', '.join(arguments)})"
