"""SipHash-1-3 with a key of zeros, as a number that is never negative.

A weaker hash would let a client make up a text that has the code of someone else's.
"""

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.cells import Cells, prefetch_string, text_of
from rulecast_stream.columns.kernels.string_table import LEADING_BYTES
from rulecast_stream.jit.decorators import inline, noalloc_kernel
from rulecast_stream.jit.simd import Bytes, word_at
from rulecast_stream.windows.dimensions import ABSENT

_State = tuple[int, int, int, int]

_INITIAL = 0x736F6D6570736575, 0x646F72616E646F6D, 0x6C7967656E657261, 0x7465646279746573
_CODE_MASK = 2**63 - 1


@inline
def _rotate(word: int, bits: int) -> int:
    return word << bits | word >> 64 - bits & (1 << bits) - 1


@inline
def _add(left: int, right: int) -> int:
    """With wrap-around, which a signed sum does not promise."""
    return np.int64(np.uint64(left) + np.uint64(right))  # type: ignore[return-value]


@inline
def _round(state: _State, word: int) -> _State:
    a, b, c, d = state
    d ^= word
    a, c = _add(a, b), _add(c, d)
    b, d = _rotate(b, 13) ^ a, _rotate(d, 16) ^ c
    a, c = _add(_rotate(a, 32), d), _add(c, b)
    return a ^ word, _rotate(b, 17) ^ c, _rotate(c, 32), _rotate(d, 21) ^ a


@inline
def _hash(text: Bytes, start: int, size: int) -> int:
    state, tail = _INITIAL, start + (size & ~7)
    for at in range(start, tail, 8):
        state = _round(state, word_at(text, at))
    a, b, c, d = _round(state, word_at(text, tail) & LEADING_BYTES[size & 7] | size << 56)
    a, b, c, d = _round(_round(_round((a, b, c ^ 0xFF, d), 0), 0), 0)
    return (a ^ b ^ c ^ d) & _CODE_MASK


@noalloc_kernel
def hash_text(text: Bytes, size: int) -> int:
    return _hash(text, 0, size)


@noalloc_kernel
def hash_cells(cells: Cells, slot: int, scratch: Bytes, codes: NDArray[np.int64]) -> None:
    """Of each cell's text, as `in` reads it; `ABSENT` where it has none."""
    for row in range(len(codes)):
        prefetch_string(cells, slot, row)
        text, start, size = text_of(cells, slot, row, scratch)
        codes[row] = _hash(text, start, size) if size >= 0 else ABSENT
