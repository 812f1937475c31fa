"""Gets the text of a traceback out of whatever it was saved as."""

from __future__ import annotations

import codecs
import json
from contextlib import suppress
from typing import Any


def traceback_text(data: bytes) -> str:
    """Text in any common encoding, or the errors among a notebook's outputs."""
    # PowerShell redirects output as UTF-16.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        outputs = (one for cell in json.loads(text)["cells"] for one in cell.get("outputs", ()))
        return "\n".join(map(_output_text, outputs))
    return text


def _output_text(output: dict[str, Any]) -> str:
    """An error of the kernel, or what a cell such as `!python train.py` printed."""
    if "ename" in output and not output.get("traceback"):
        return f"{output['ename']}: {output.get('evalue', '')}"
    return "\n".join(output.get("traceback", ())) + "".join(output.get("text", ""))
