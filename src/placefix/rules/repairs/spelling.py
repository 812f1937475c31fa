"""Spells PyTorch's names the way a file already imports them."""

from __future__ import annotations

from placefix.interpreter.definitions import Namespace
from placefix.model.changes import AddImport, Change
from placefix.semantic.scopes import fresh_name, names_in


def spell(module: Namespace, name: str) -> tuple[str, list[Change]]:
    """Code for a full name such as `torch.nn.ModuleList`, and any import that it needs."""
    spellings = []
    for variable, imported in module.source.globals.items():
        if imported and f"{name}.".startswith(f"{imported.qualified_name}."):
            spellings.append(variable + name.removeprefix(imported.qualified_name))
    if spellings:
        return min(spellings, key=lambda code: code.count(".")), []
    if name.startswith("torch."):
        return name, [AddImport(module.file, "torch")]
    package, _, member = name.rpartition(".")
    own = fresh_name(names_in(module.source.model, module.source.tree), member, f"_{member}")
    return own, [AddImport(module.file, package, member, None if own == member else own)]
