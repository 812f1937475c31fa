"""Gives a program that does not seed itself the same random numbers in every run."""

from __future__ import annotations

import random
from typing import Any

import torch

from ..patching import around, replace, when_imported

SEED = 0


def install() -> None:
    entropy = random.Random(SEED)  # stands in for the operating system's

    def seed_torch() -> int:
        torch.manual_seed(seed := entropy.getrandbits(32))
        return seed

    def seed_numpy(module: Any) -> None:
        replace(module.bit_generator, randbits=entropy.getrandbits)
        module.seed(SEED)

    @around(random.Random, "seed")
    def seed_python(original: Any, generator: Any, a: Any = None, version: int = 2) -> None:
        original(generator, entropy.getrandbits(32) if a is None else a, version)

    replace(random, seed=vars(random)["_inst"].seed)
    replace(torch, seed=seed_torch)
    replace(torch.random, seed=seed_torch)
    random.seed(SEED)
    torch.manual_seed(SEED)
    when_imported("numpy.random", seed_numpy)
