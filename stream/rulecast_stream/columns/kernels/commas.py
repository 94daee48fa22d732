"""Listing the commas ahead of the scanner, since most values end at the next one."""

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.tokens import COMMA
from rulecast_stream.jit.decorators import inline
from rulecast_stream.jit.hints import likely
from rulecast_stream.jit.simd import BLOCK, Bytes, bits_equal, count_ones, trailing_zeros

Commas = NDArray[np.int64]  # Where the listed text ends, the places of its commas, and `_NO_MORE`.

LISTED_BYTES = 4096
_AT_ONCE = 4  # Spare places are written rather than branched around.
_NO_MORE = 2**62
_FIRST = 1


def new_commas() -> Commas:
    return np.zeros(_FIRST + LISTED_BYTES + _AT_ONCE, np.int64)


@inline
def _list_commas(commas: Commas, text: Bytes, start: int, end: int) -> None:
    filled = _FIRST
    commas[0] = end = min(end, start + LISTED_BYTES)
    while start < end:
        bits = bits_equal(text, start, COMMA) | bits_equal(text, start + BLOCK, COMMA) << BLOCK
        index = filled
        filled += count_ones(bits)
        while True:
            for spare in range(_AT_ONCE):
                commas[np.uint64(index + spare)] = start + trailing_zeros(bits)
                bits &= bits - 1
            index += _AT_ONCE
            if likely(bits == 0):
                break
        start += 2 * BLOCK
    commas[np.uint64(filled)] = _NO_MORE


@inline
def forget_commas(commas: Commas) -> int:
    """Start on an event, and give the index to go on from."""
    commas[0] = 0
    return _FIRST


@inline
def comma_after(commas: Commas, index: int, text: Bytes, at: int, end: int) -> int:
    """Move on to the first comma past `at`. Where none is listed, its place is past any text."""
    if at >= commas[0]:
        _list_commas(commas, text, at, end)
        index = _FIRST
    while commas[np.uint64(index)] <= at:
        index += 1
    return index
