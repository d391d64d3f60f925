"""Showing numbers in the outcome's units, which may be of any size."""

import math
from typing import Self

import numpy as np

DIGITS = 4


def decimals_for(size: float, digits: int = DIGITS) -> int:
    """Those that give a number of this size so many digits."""
    is_ordinary = size and math.isfinite(size)
    return max(digits - 1 - (math.floor(math.log10(abs(size))) if is_ordinary else 0), 0)


def as_cells(amounts: np.ndarray, decimals: int) -> list[float]:
    """For a file: two decimals more than are shown, which is about all that a network gives."""
    return [round(amount, decimals + 2) for amount in amounts.tolist()]


class Amount(float):
    """A float that keeps its own decimals under any format, such as that of a table's cells."""

    decimals: int

    def __new__(cls, value: float, decimals: int | None = None) -> Self:
        amount = super().__new__(cls, value)
        amount.decimals = decimals_for(value) if decimals is None else decimals
        return amount

    def __format__(self, spec: str) -> str:
        return format(float(self), f"{'+' * spec.startswith('+')}z,.{self.decimals}f")
