"""Brings device tensors to the host for code that works only there."""

from __future__ import annotations

import ast

from placefix.interpreter.contents import leaves
from placefix.interpreter.facts import Facts, HostRead, Need
from placefix.interpreter.joins import element_of
from placefix.interpreter.places import is_chosen
from placefix.interpreter.proofs import is_tensor
from placefix.interpreter.values import Entry, Placed, Sequence, Tensor, Unknown
from placefix.model.changes import Append, Change, Wrap


def entries_of(read: HostRead) -> list[Entry]:
    return [e for leaf in leaves(read.value) if type(leaf) is Tensor for e in leaf.entries]


def bring_to_host(facts: Facts, read: HostRead) -> list[Change] | None:
    value, file = read.value, read.snapshot.file
    is_single = type(value) is Unknown or is_tensor(value, read.snapshot.block)
    if isinstance(value, Placed) and (is_single or read.need is Need.NUMPY_METHOD):
        is_mixed = type(value) is Tensor and facts.may_be_other_than_tensor(read)
        if is_mixed and read.need is not Need.NUMPY_METHOD:
            return None
        return [Append(file, read.node, _to_host(value, read.need))]
    if changes := _convert_on_entry(read):
        return changes
    if type(value) is Tensor and value.rank == 0:  # a sum that began as a Python number
        return [Wrap(file, read.node, "float(", ")")]
    element = element_of(value) if type(value) is Sequence else None
    if type(element) is not Tensor or type(read.node) is ast.GeneratorExp:
        return None
    name = next((n for n in ("t", "tensor") if n not in read.snapshot.variables), "item")
    if element.certain:
        return [Wrap(file, read.node, f"[{name}{_to_host(element, read.need)} for {name} in ", "]")]
    return (
        [Wrap(file, read.node, f"[float({name}) for {name} in ", "]")]
        if element.rank == 0
        else None
    )


def _to_host(value: Placed, need: Need) -> str:
    # numpy ends the graph anyway, so detaching the copy that it gets loses no gradient.
    has_graph = value.has_graph if type(value) is Tensor else getattr(value, "is_output", False)
    return ".detach().cpu()" if has_graph and need is not Need.LENGTHS else ".cpu()"


def _convert_on_entry(read: HostRead) -> list[Change] | None:
    tensors = [
        leaf for leaf in leaves(read.value) if isinstance(leaf, Placed) and is_chosen(leaf.place)
    ]
    entries = entries_of(read)
    is_traced = all(type(tensor) is Tensor and tensor.entries for tensor in tensors)
    # Outside a program, callers that the analysis cannot see may want the tensors.
    if not is_traced or not read.snapshot.frame.run.is_program:
        return None
    if any(entry.used_as_tensor or not entry.is_certain for entry in entries):
        return None
    suffixes: dict[ast.expr, Change] = {}
    for entry in entries:
        suffix = (
            ".item()" if entry.rank == 0 else ".detach().cpu()" if entry.has_graph else ".cpu()"
        )
        suffixes.setdefault(entry.node, Append(entry.snapshot.file, entry.node, suffix))
    return list(suffixes.values())
