"""Recognising and converting JSON numbers."""

import numpy as np

from rulecast_stream.columns.kernels.tokens import DOT, MINUS, PLUS, TO_LOWER, UNSURE, ZERO
from rulecast_stream.jit.decorators import inline, subroutine
from rulecast_stream.jit.hints import likely, never_inline
from rulecast_stream.jit.simd import (
    BLOCK,
    Bytes,
    byte_at,
    digit_bits,
    high_product,
    leading_zeros,
    trailing_zeros,
    word_at,
)

_LOWER_E = ord("e")

# Up to 15 digits and their power of ten are both exact floats, so one division rounds correctly.
_EXACT_DIGITS = 15
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_EXACT_DIGITS + 1)])
_SURELY_FINITE_BYTES = 200

_WORD_DIGITS = 19
# By count of decimals n: the top 64 bits of 10^-n, and the power of two that scales them.
_SHIFTS = [63 + (10**power - 1).bit_length() for power in range(_WORD_DIGITS + 1)]
_TENTHS = np.array([2**shift // 10**power for power, shift in enumerate(_SHIFTS)], np.uint64)
_UNITS = np.array([2.0 ** (64 - shift) for shift in _SHIFTS])


@inline
def _digits_end(text: Bytes, at: int, limit: int) -> int:
    """The end of one or more digits."""
    end = at
    digits = BLOCK
    while digits == BLOCK and end < limit:
        digits = trailing_zeros(~digit_bits(text, end))
        end += digits
    end = min(end, limit)
    return end if end > at else UNSURE


@inline
def number_end(text: Bytes, start: int, limit: int) -> tuple[int, bool]:
    """Find the end of any JSON number, and say whether it is surely within a float's range."""
    first_digit = start + (byte_at(text, start) == MINUS)
    at = _digits_end(text, first_digit, limit)
    if at == UNSURE or (byte_at(text, first_digit) == ZERO) & (at > first_digit + 1):
        return UNSURE, False
    if byte_at(text, at) == DOT and at < limit:
        at = _digits_end(text, at + 1, limit)
        if at == UNSURE:
            return UNSURE, False
    in_range = at - start <= _SURELY_FINITE_BYTES
    if byte_at(text, at) | TO_LOWER == _LOWER_E and at < limit:
        sign = byte_at(text, at + 1)
        exponent = at + 1 + (sign == MINUS or sign == PLUS)
        at = _digits_end(text, exponent, limit)
        in_range &= at - exponent <= (3 if sign == MINUS else 2)
    return at, in_range


@inline
def plain_decimals(text: Bytes, start: int, end: int) -> int:
    """Count the decimals of a span that is a number with no exponent, and fits a block.

    Nearly all numbers are. Anything else gives `UNSURE`, and `number_end` decides.
    """
    first = byte_at(text, start)
    if not likely(first != MINUS):
        start += 1
        first = byte_at(text, start)
    size, non_digits = end - start, ~digit_bits(text, start)
    whole = min(trailing_zeros(non_digits), size)
    if not likely(whole > 0) or not likely((first != ZERO) | (whole == 1)):
        return UNSURE
    if whole == size:
        return 0
    decimals = size - whole - 1
    if not likely(byte_at(text, start + whole) == DOT) or not likely(decimals > 0):
        return UNSURE
    return decimals if trailing_zeros(non_digits >> whole + 1) >= decimals else UNSURE


@inline
def _eight_digits(text: Bytes, at: int, count: int) -> int:
    """The value of one to eight digits, combined pairwise within one word (SWAR)."""
    word = (word_at(text, at) & 0x0F0F0F0F0F0F0F0F) << (64 - 8 * count)
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF
    return (word * 10_000 + (word >> 32)) & 0xFFFFFFFF


@inline
def _parse_digits(text: Bytes, at: int, count: int) -> int:
    if count <= 8:
        return _eight_digits(text, at, count)
    leading = count - 8
    return _eight_digits(text, at, leading) * 100_000_000 + _eight_digits(text, at + leading, 8)


@inline
def _append_digits(number: int, text: Bytes, at: int, end: int) -> int:
    while at < end:
        count = min(end - at, 8)
        number = number * int(_POWERS_OF_TEN[np.uint64(count)]) + _eight_digits(text, at, count)
        at += count
    return number


@subroutine
def _long_value(text: Bytes, start: int, end: int, whole: int, decimals: int) -> float:
    """Eisel-Lemire conversion: multiply the digits by a truncated power of ten.

    Returns infinity unless both bounds of the truncation error round to the same float.
    """
    never_inline()
    if whole * (byte_at(text, start) != ZERO) + decimals > _WORD_DIGITS:
        return np.inf
    digits = _append_digits(0, text, start, start + whole)
    digits = _append_digits(digits, text, end - decimals, end)
    if digits == 0:
        return 0.0
    shift = leading_zeros(digits)
    lower_bound = high_product(np.uint64(digits << shift), _TENTHS[decimals])
    if float(lower_bound) != float(lower_bound + np.uint64(2)):
        return np.inf
    return float(lower_bound) * float(_UNITS[decimals]) / float(np.uint64(1 << shift))


@inline
def plain_value(text: Bytes, start: int, end: int, decimals: int) -> float:
    """Convert what `plain_decimals` accepted; infinity where it cannot be converted exactly."""
    negative = byte_at(text, start) == MINUS
    start += negative
    whole = end - start - decimals - (decimals > 0)
    if likely(whole + decimals <= _EXACT_DIGITS):
        number = float(_parse_digits(text, start, whole))
        if decimals:
            scale = _POWERS_OF_TEN[np.uint64(decimals)]
            number = (number * scale + _parse_digits(text, end - decimals, decimals)) / scale
    else:
        number = _long_value(text, start, end, whole, decimals)
        if number == np.inf:
            return number
    return -number if negative else number
