"""An index of the commas ahead of the scanner, since most values end at the next one."""

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.tokens import COMMA
from rulecast_stream.jit.decorators import inline
from rulecast_stream.jit.hints import likely
from rulecast_stream.jit.simd import BLOCK, Bytes, bits_equal, count_ones, trailing_zeros

Commas = NDArray[np.int64]  # The end of the indexed text, its commas' positions, and `_SENTINEL`.

INDEXED_BYTES = 4096
_UNROLL = 4  # Writing a few unused positions is cheaper than a branch.
_SENTINEL = 2**62
_FIRST = 1


def new_commas() -> Commas:
    return np.zeros(_FIRST + INDEXED_BYTES + _UNROLL, np.int64)


@inline
def _index_commas(commas: Commas, text: Bytes, start: int, end: int) -> None:
    filled = _FIRST
    commas[0] = end = min(end, start + INDEXED_BYTES)
    while start < end:
        bits = bits_equal(text, start, COMMA) | bits_equal(text, start + BLOCK, COMMA) << BLOCK
        index = filled
        filled += count_ones(bits)
        while True:
            for step in range(_UNROLL):
                commas[np.uint64(index + step)] = start + trailing_zeros(bits)
                bits &= bits - 1
            index += _UNROLL
            if likely(bits == 0):
                break
        start += 2 * BLOCK
    commas[np.uint64(filled)] = _SENTINEL


@inline
def reset_commas(commas: Commas) -> int:
    """Empty the index for a new event, and return the first `index` for `comma_after`."""
    commas[0] = 0
    return _FIRST


@inline
def comma_after(commas: Commas, index: int, text: Bytes, at: int, end: int) -> int:
    """Advance `index` to the first comma after `at`, or to the sentinel if none is indexed."""
    if at >= commas[0]:
        _index_commas(commas, text, at, end)
        index = _FIRST
    while commas[np.uint64(index)] <= at:
        index += 1
    return index
