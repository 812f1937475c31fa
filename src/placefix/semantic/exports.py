"""Rules out, without a parse, most files in which `from module import *` cannot find a name.

One package can star-import a thousand files, of which each name needs one.
The tree decides for the files that are left.
"""

from __future__ import annotations

import re
from functools import cached_property

from placefix.semantic.nodes import literal_names, parse_expression

_STAR_IMPORT = re.compile(r"import[\s\\]*\*")
# At the very end of a file, this cannot be in a string.
_LISTING = re.compile(r"\n__all__ *= *(\[[^\]#]*\]|\([^)#]*\))\s*\Z")


class Exports:
    def __init__(self, text: str) -> None:
        self._text = text

    def may_include(self, name: str) -> bool:
        if self._listed is not None:
            return name in self._listed
        return self._has_star_import or name in self._text

    @cached_property
    def _listed(self) -> frozenset[str] | None:
        """The names in `__all__`, if that is a literal which nothing else touches."""
        if self._text.count("__all__") == 1 and (listing := _LISTING.search(self._text)):
            return literal_names(parse_expression(listing[1]))
        return None

    @cached_property
    def _has_star_import(self) -> bool:
        return bool(_STAR_IMPORT.search(self._text))
