"""The mergeable totals of one window, and the series value that they give."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rulecast_stream.config.series import Measure

# Numbers are clipped to this size, so that no sum or square of them overflows.
LARGEST_NUMBER = 1e100


class Totals(NamedTuple):
    """Parts from different batches or partitions merge into the same whole, in any order.

    As JSON it is `list(totals)`, and `Totals(*items)` reads that back.
    """

    events: int = 0  # Events that met `where`.
    counted: int = 0  # Of those: the matching ones, or the ones whose field is a number.
    total: float = 0.0
    remainder: float = 0.0  # The rounding error of `total`, for compensated summation.

    def merge(self, other: "Totals") -> "Totals":
        total, error = two_sum(self.total, other.total)
        total, remainder = two_sum(total, error + (self.remainder + other.remainder))
        return Totals(self.events + other.events, self.counted + other.counted, total, remainder)

    def value(self, measure: Measure) -> float | None:
        """None for a share or a mean of nothing."""
        value = float(series_values(measure, self.events, self.counted, self.total))
        return None if np.isnan(value) else value

    def sample_size(self, measure: Measure) -> int:
        return self.counted if measure == "mean" else self.events


def two_sum(left: float, right: float) -> tuple[float, float]:
    """The rounded sum and its exact rounding error (Knuth's TwoSum)."""
    total = left + right
    right_part = total - left
    return total, (left - (total - right_part)) + (right - right_part)


def series_values(
    measure: Measure, events: ArrayLike, counted: ArrayLike, total: ArrayLike
) -> NDArray[np.float64]:
    """The series' values for one window or many; NaN for a share or a mean of nothing."""
    if measure in ("count", "sum"):
        return np.asarray(events if measure == "count" else total, np.float64)
    part, whole = (counted, events) if measure == "share" else (total, counted)
    return np.asarray(np.divide(part, np.where(whole, whole, np.nan)))
