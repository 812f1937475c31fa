"""What `from module import *` may take from a file, found without a parse of the whole file.

One package can star-import a thousand files, of which each name needs one.
"""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from functools import cached_property

_STAR_IMPORT = re.compile(r"import[\s\\]*\*")
_LISTING = re.compile(r"\n__all__ *= *(\[[^\]]*\]|\([^)]*\)) *\r?$", re.MULTILINE)


class Exports:
    def __init__(self, text: str) -> None:
        self._text = text

    def may_include(self, name: str) -> bool:
        if self._listed is not None:
            return name in self._listed
        return self._has_star_import or name in self._text

    @cached_property
    def _listed(self) -> frozenset[object] | None:
        """The names in `__all__`, if that is a literal which nothing else touches."""
        if self._text.count("__all__") == 1 and (listing := _LISTING.search(self._text)):
            with suppress(SyntaxError, ValueError, TypeError):
                return frozenset(ast.literal_eval(listing[1]))
        return None

    @cached_property
    def _has_star_import(self) -> bool:
        return bool(_STAR_IMPORT.search(self._text))
