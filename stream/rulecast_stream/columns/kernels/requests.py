"""Reading a column of strings as routes, families or punctuation, once for each that repeats."""

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.agents import write_family
from rulecast_stream.columns.kernels.cells import STRING, Cells, prefetch_string, span_of
from rulecast_stream.columns.kernels.string_table import HASH_MULTIPLIER, LEADING_BYTES
from rulecast_stream.columns.kernels.urls import copy_text, marks_of, write_route
from rulecast_stream.jit.decorators import inline, noalloc_kernel
from rulecast_stream.jit.simd import BLOCK, Bytes, equal_bytes, word_at

Rows = NDArray[np.int64]

NO_STRING, LONG_STRING = -1, -2
WRITE_COPY, WRITE_ROUTE, WRITE_FAMILY = range(3)

_MAX_SHORT_BYTES = 512


@inline
def _quick_hash(text: Bytes, start: int, end: int) -> int:
    """Weaker than a string table's, since here a collision only loses a repeat."""
    mixed = word_at(text, max(start, end - 8)) & LEADING_BYTES[min(end - start, 8)]
    for at in range(start, end - 8, 8):
        mixed = 9 * mixed + word_at(text, at)
    return int(mixed ^ mixed >> 32) + end - start


@inline
def _are_equal(text: Bytes, left: int, right: int, size: int) -> bool:
    for at in range(0, size, BLOCK):
        if equal_bytes(text, left + at, text, right + at) < min(size - at, BLOCK):
            return False
    return True


@noalloc_kernel
def find_repeats(
    cells: Cells, slot: int, by_content: bool, memo: Rows, firsts: Rows
) -> tuple[int, int]:
    """Give each short string's row an earlier one with the same string, or itself.

    Without `by_content` it finds only the rows that share a span, as in a dictionary column.
    `memo` starts as `NO_STRING`, and holds one row for each hash, so some repeats are missed and
    none takes long. Returns the bytes of the strings that are no repeats, and how many are long.
    """
    size = long_strings = 0
    for row in range(len(firsts)):
        if cells.kinds[slot, row] != STRING:
            firsts[row] = NO_STRING
            continue
        start, end = span_of(cells, slot, row)
        if end - start > _MAX_SHORT_BYTES:
            firsts[row] = LONG_STRING
            long_strings += 1
            continue
        code = start
        if by_content:
            prefetch_string(cells, slot, row)
            code = _quick_hash(cells.text, start, end)
        bucket = np.uint64(code * HASH_MULTIPLIER >> 48 & len(memo) - 1)
        first = memo[bucket]
        known, known_end = span_of(cells, slot, max(first, 0))
        is_repeat = (
            (first >= 0) & (known_end - known == end - start) & (by_content | (known == start))
        )
        if is_repeat and (known == start or _are_equal(cells.text, known, start, end - start)):
            firsts[row] = first
        else:
            memo[bucket] = firsts[row] = row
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
