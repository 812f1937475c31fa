"""How far the numbers of two runs may lie apart."""

from __future__ import annotations

from dataclasses import dataclass

CONTROL_MARGIN = 4  # times what the control run's noise does to the original


@dataclass(frozen=True)
class Tolerance:
    """All are relative; that of a weight, to how far training has moved it."""

    precision: str
    loss: float
    weights: float
    printed: float
    counted: float  # a printed number that rounding moves in jumps, such as an accuracy
    noise: float  # of the control run: several times the precision's own rounding

    def __str__(self) -> str:
        loss, weights, printed = (f"{100 * x:g}%" for x in (self.loss, self.weights, self.printed))
        return (
            f"Tolerances for {self.precision}: losses {loss}, weights {weights} of their change, "
            f"printed numbers {printed}."
        )


SINGLE = Tolerance("float32", loss=1e-4, weights=2e-3, printed=1e-3, counted=1e-3, noise=1e-5)
HALF = Tolerance("bfloat16", loss=3e-2, weights=0.2, printed=0.05, counted=0.25, noise=4e-3)
