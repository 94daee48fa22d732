"""Reading a column of strings as routes, families or punctuation, once for each that repeats."""

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.agents import write_family
from rulecast_stream.columns.kernels.cells import STRING, Cells, prefetch_string, span_of
from rulecast_stream.columns.kernels.string_table import _hash, same_bytes
from rulecast_stream.columns.kernels.urls import copy_text, marks_of, write_route
from rulecast_stream.jit.decorators import noalloc_kernel
from rulecast_stream.jit.simd import Bytes

Rows = NDArray[np.int64]

NO_STRING, LONG_STRING = -1, -2
WRITE_COPY, WRITE_ROUTE, WRITE_FAMILY = range(3)

_MAX_SHORT_BYTES = 512


@noalloc_kernel
def find_repeats(cells: Cells, slot: int, memo: Rows, firsts: Rows) -> tuple[int, int]:
    """Give each short string's row an earlier one with the same string, or itself.

    `memo` starts as zeros. It forgets a string when another has its hash, so some repeats are
    missed, and none takes long. Returns the bytes of the strings that are not repeats, and how
    many strings are long.
    """
    size = long_strings = 0
    for row in range(len(firsts)):
        if cells.kinds[slot, row] != STRING:
            firsts[row] = NO_STRING
            continue
        prefetch_string(cells, slot, row)
        start, end = span_of(cells, slot, row)
        if end - start > _MAX_SHORT_BYTES:
            firsts[row] = LONG_STRING
            long_strings += 1
            continue
        code = _hash(0, cells.text, start, end - start)
        # An entry holds the hash, and then its row plus one.
        bucket = np.uint64(code >> 8 & len(memo) - 1)
        first = (memo[bucket] & 0xFFFFFFFF) - 1
        if memo[bucket] >> 32 == code and first >= 0:
            known, known_end = span_of(cells, slot, first)
            is_as_long = known_end - known == end - start
            if is_as_long and same_bytes(cells.text, known, cells.text, start, end - start):
                firsts[row] = first
                continue
        memo[bucket], firsts[row] = code << 32 | row + 1, row
        size += end - start
    return size, long_strings


@noalloc_kernel
def write_texts(
    cells: Cells, slot: int, firsts: Rows, mode: int, out: Bytes, spans: NDArray[np.uint32]
) -> int:
    """Write the texts back to back, and each row's span of them. Returns their bytes."""
    filled = 0
    for row in range(len(firsts)):
        if firsts[row] != row:
            first = np.uint64(max(firsts[row], 0))
            spans[row, 0], spans[row, 1] = spans[first, 0], spans[first, 1]
            continue
        prefetch_string(cells, slot, row)
        start, end = span_of(cells, slot, row)
        spans[row, 0] = filled
        if mode == WRITE_ROUTE:
            filled = write_route(cells.text, start, end, out, filled)
        elif mode == WRITE_FAMILY:
            filled = write_family(cells.text, start, end, out, filled)
        else:
            filled = copy_text(cells.text, start, end, out, filled)
        spans[row, 1] = filled
    return filled


@noalloc_kernel
def write_marks(cells: Cells, slot: int, firsts: Rows, marks: NDArray[np.int64]) -> None:
    for row in range(len(firsts)):
        if firsts[row] == row:
            prefetch_string(cells, slot, row)
            start, end = span_of(cells, slot, row)
            marks[row] = marks_of(cells.text, start, end)
        else:
            marks[row] = NO_STRING if firsts[row] == NO_STRING else marks[np.uint64(firsts[row])]
