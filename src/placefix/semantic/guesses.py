"""The few guesses from names. Each may withhold an edit or give advice, but never permits one.

They read the names of attributes and options, never those of local variables.
"""

from __future__ import annotations


def looks_like_device_option(attribute: str) -> bool:
    """Whether `args.device` may hold a whole device or its name, and not just a GPU's index."""
    return "dev" in attribute.removesuffix("device_id")
