"""How much a finding in a port matters."""

from __future__ import annotations

from enum import StrEnum


class Consequence(StrEnum):
    """What happens to a ported program if a finding is left alone, the worst first."""

    CRASH = "will crash"  # or hang
    WRONG = "changes results"
    SLOW = "slow"
    NOTE = "for your information"
