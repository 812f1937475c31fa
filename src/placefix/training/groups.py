"""The separate programs in a folder. What one of them does says nothing about another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from placefix.interpreter.facts import Facts
from placefix.interpreter.modules import Module
from placefix.training.program import Program


def groups(facts: Facts) -> Iterator[list[Module]]:
    """The traced modules, grouped by the imports that link them."""
    modules = {m.file.path: m for m in facts.named if m.file in facts.trace.trees}
    links: dict[Module, list[Module]] = defaultdict(list)
    for module in modules.values():
        for importer in filter(None, map(modules.get, module.importers)):
            links[module].append(importer)
            links[importer].append(module)
    seen: set[Module] = set()
    for _, first in sorted(modules.items()):
        if first not in seen:
            seen.add(first)
            group = [first]
            for module in group:
                group += (fresh := set(links[module]) - seen)
                seen |= fresh
            yield sorted(group, key=lambda member: member.file.path)


def program_of(facts: Facts, group: list[Module]) -> Program:
    """A program, with all that is known of it, lasts until one of its modules is analysed anew."""
    kept = vars(group[0].tree)
    if kept.get("group") != group:
        kept.update(group=group, program=Program(facts, (module.file for module in group)))
    program: Program = kept["program"]
    return program
