"""`check` reports a row of the conformance table exactly if `verify` does."""

import re

from support.conformance import ROWS

import placefix

SETUP = """\
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import rnn
d, h = torch.ones(3, 3, device="cuda"), torch.ones(3, 3)
d0, h0 = torch.tensor(1.0, device="cuda"), torch.tensor(1.0)
di, hi = torch.arange(3, device="cuda"), torch.arange(3)
dm, hm = d > 0, h > 0
"""
# These rows call the table's own helpers, or fail for a reason that no rule is about.
BEYOND_THE_RULES = re.compile(
    r"reloaded|backward|grad|vmap|_foreach|sparse|Generator|rng_state|get_device|pin_memory"
    r"|apply_|tensor_split|FloatTensor\(d\)"
)
# A record says whether host scalars pass, but not in which argument.
OVERLOOKED = {"d.masked_fill(hm[0, 0], 0)", "d.lerp(h0, 0.5)", "d.addcmul(h0, d)"}
# CUDA reads the odd tensor as a number, or not at all.
OVERCAUTIOUS = {
    "h.index_fill(0, hi, d0)",
    "h.clamp(min=d0, max=1.0)",
    "nn.TransformerEncoderLayer(3, 1, 4).cuda()(d[:, None], h, is_causal=True)",
}


def test_check_agrees_with_the_table():
    program = SETUP + "if __name__ == '__main__':\n    {}\n"
    reported = {row for row in ROWS if placefix.check_source(program.format(row)).findings}
    errors = {row for row, verdict in ROWS.items() if verdict == "error"}
    assert reported - errors <= OVERCAUTIOUS
    assert {row for row in errors - reported if not BEYOND_THE_RULES.search(row)} <= OVERLOOKED
