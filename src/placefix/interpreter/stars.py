"""Finds the module that gives a name through `from ... import *`."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from placefix.source.file import SourceFile

if TYPE_CHECKING:
    from placefix.interpreter.modules import Module


def provider(module: Module, name: str) -> Module | None:
    """Only files that could offer the name are run: a package may star-import a thousand."""
    project = module.project
    if (module, name) not in project.star_providers:
        project.star_providers[module, name] = None  # the answer within a cycle of star imports
        for path in reversed(module.starred_paths()):
            file = project.files.get(path)
            if (file is None or _may_offer(file, name)) and (source := project.module(path)):
                project.start(source)
                if found := source if name in source.variables else provider(source, name):
                    project.star_providers[module, name] = found
                    break
    return project.star_providers[module, name]


def _may_offer(file: SourceFile, name: str) -> bool:
    listed = _listed_exports(file)
    return name in listed if listed is not None else name in file.text or "import *" in file.text


@lru_cache(maxsize=4096)
def _listed_exports(file: SourceFile) -> frozenset[str] | None:
    _, is_listed, exports = file.text.rpartition("\n__all__ = [")
    is_complete = is_listed and file.text.count("__all__") == 1
    return frozenset(re.findall(r"\w+", exports)) if is_complete else None
