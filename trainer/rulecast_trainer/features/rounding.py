"""Rounding to a few significant digits, in a known direction."""

import sys
from decimal import ROUND_CEILING, Context


def round_up(number: float, *, digits: int) -> float:
    rounded = float(Context(digits, ROUND_CEILING).create_decimal(repr(float(number))))
    return max(-sys.float_info.max, min(rounded, sys.float_info.max))


def round_down(number: float, *, digits: int) -> float:
    return 0.0 - round_up(-number, digits=digits)
