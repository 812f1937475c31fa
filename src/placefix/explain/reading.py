"""Gets the text of a traceback out of whatever it was saved as."""

from __future__ import annotations

import codecs
import json
from contextlib import suppress


def traceback_text(data: bytes) -> str:
    """Text in any common encoding, or the errors among a notebook's outputs."""
    # PowerShell redirects output as UTF-16.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        outputs = (one for cell in json.loads(text)["cells"] for one in cell.get("outputs", ()))
        return "\n".join(line for output in outputs for line in output.get("traceback", ()))
    return text
