"""Thresholds that people can read: 900, not 899.73218."""

import math
from decimal import ROUND_FLOOR, Decimal


def count_digits(threshold: float) -> int:
    return len(Decimal(repr(threshold)).normalize().as_tuple().digits)


def shortest_between(low: float, high: float) -> float:
    """The number with the fewest digits in `low <= number < high`, the most central on a tie.

    When `low` is -inf so is the answer, which separates missing values from all others.
    """
    if low == -math.inf:
        return low
    if low <= 0 < high:
        return 0.0
    middle = Decimal(low / 2 + high / 2)
    exponent = Decimal(max(abs(low), abs(high))).adjusted()
    # Seventeen significant digits tell any two floats apart.
    for digits in range(17):
        unit = Decimal(1).scaleb(exponent - digits)
        below = middle.quantize(unit, rounding=ROUND_FLOOR)
        for number in sorted((below, below + unit), key=lambda near: abs(near - middle)):
            if low <= float(number) < high:
                return float(number)
    return low
