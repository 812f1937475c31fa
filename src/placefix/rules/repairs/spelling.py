"""Spells PyTorch's names the way a file already imports them."""

from __future__ import annotations

from placefix.interpreter.modules import Module
from placefix.interpreter.values import Import
from placefix.model.changes import AddImport, Change


def spell(module: Module, name: str) -> tuple[str, list[Change]]:
    """Code for a full name such as `torch.nn.ModuleList`, and any import that it needs."""
    spellings = []
    for variable, value in module.variables.items():
        if type(value) is Import and not value.level:
            imported = f"{value.path}.{value.member}" if value.member else value.path
            if f"{name}.".startswith(f"{imported}."):
                spellings.append(variable + name[len(imported) :])
    if spellings:
        return min(spellings, key=lambda code: code.count(".")), []
    if name.startswith("torch."):
        return name, [AddImport(module.file, "torch")]
    package, _, member = name.rpartition(".")
    return member, [AddImport(module.file, package, member)]
