"""The arrays behind `Columns`, and the kernels that read their cells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.numbers import number_end, plain_decimals, plain_value
from rulecast_stream.columns.kernels.tokens import MINUS, UNSURE, ZERO
from rulecast_stream.columns.values import MAX_WHOLE_NUMBER
from rulecast_stream.jit.decorators import inline, noalloc_kernel
from rulecast_stream.jit.hints import prefetch
from rulecast_stream.jit.simd import BLOCK, PADDING, Bytes, byte_at, continuation_bits, count_ones

# What a cell holds. OTHER is present but unreadable: an object, binary data, an infinity.
MISSING, NUMBER, STRING, TRUE, FALSE, ARRAY, OTHER = range(7)

EVERY_ROW = -1
_ROWS_AHEAD = 16

# Room for a number or boolean as text: "-9007199254740991" is the longest.
MAX_FORMATTED_BYTES = 24
_SCRATCH_BYTES = MAX_FORMATTED_BYTES + len(PADDING)
_TRUE_TEXT, _FALSE_TEXT = (np.array(list(word), np.uint8) for word in (b"true", b"false"))


class Cells(NamedTuple):
    """Each array is indexed by field, then row. Entries that a kind does not use are undefined."""

    kinds: NDArray[np.uint8]
    numbers: NDArray[np.float64]  # A NUMBER's value, or an ARRAY's count of items.
    spans: NDArray[np.uint32]  # A STRING's start and end in `text`.
    text: Bytes


@inline
def span_of(cells: Cells, slot: int, row: int) -> tuple[int, int]:
    """As signed numbers, since Numba turns mixed signed and unsigned arithmetic into floats."""
    return int(np.int64(cells.spans[slot, row, 0])), int(np.int64(cells.spans[slot, row, 1]))


@inline
def prefetch_string(cells: Cells, slot: int, row: int) -> None:
    """A field's strings are an event apart, too far for the hardware prefetcher."""
    later = min(row + _ROWS_AHEAD, cells.kinds.shape[1] - 1)
    prefetch(cells.text, np.int64(cells.spans[np.uint64(slot), np.uint64(later), 0]))


@inline
def length_of(cells: Cells, slot: int, row: int) -> float:
    kind = cells.kinds[slot, row]
    if kind == ARRAY:
        return float(cells.numbers[slot, row])
    if kind != STRING:
        return np.nan
    prefetch_string(cells, slot, row)
    start, end = span_of(cells, slot, row)
    code_points = end - start
    for at in range(start, end, BLOCK):
        within = (1 << min(end - at, BLOCK)) - 1
        code_points -= count_ones(continuation_bits(cells.text, at) & within)
    return float(code_points)


@inline
def text_of(cells: Cells, slot: int, row: int, scratch: Bytes) -> tuple[Bytes, int, int]:
    """Return the buffer, start and size of a cell's text. A negative size means no text."""
    kind = cells.kinds[slot, row]
    if kind == STRING:
        start, end = span_of(cells, slot, row)
        return cells.text, start, end - start
    if kind == TRUE or kind == FALSE:
        word = _TRUE_TEXT if kind == TRUE else _FALSE_TEXT
        for index in range(len(word)):
            scratch[index] = word[index]
        return scratch, 0, len(word)
    number = cells.numbers[slot, row]
    if kind != NUMBER or abs(number) > MAX_WHOLE_NUMBER or number != np.floor(number):
        return scratch, 0, -1
    whole = int(abs(number))
    at = MAX_FORMATTED_BYTES
    while whole or at == MAX_FORMATTED_BYTES:
        at -= 1
        scratch[at] = ZERO + whole % 10
        whole //= 10
    if number < 0:
        at -= 1
        scratch[at] = MINUS
    return scratch, at, MAX_FORMATTED_BYTES - at


def new_scratch() -> Bytes:
    return np.zeros(_SCRATCH_BYTES, np.uint8)


@noalloc_kernel
def convert_strings(cells: Cells, slots: NDArray[np.int64]) -> int:
    """Store each string's number, or NaN. Count the long ones, which are left as infinity."""
    kinds, numbers, _, text = cells
    long_numbers = 0
    for slot in slots:
        has_strings, slot_kinds = False, kinds[slot]
        for row in range(len(slot_kinds)):  # Branch-free, so that it is vectorized.
            has_strings |= slot_kinds[row] == STRING
        for row in range(len(slot_kinds) * has_strings):
            if slot_kinds[row] == STRING:
                prefetch_string(cells, slot, row)
                start, end = span_of(cells, slot, row)
                decimals = plain_decimals(text, start, end)
                if decimals != UNSURE:
                    numbers[slot, row] = plain_value(text, start, end, decimals)
                else:
                    is_number = number_end(text, start, end)[0] == end
                    numbers[slot, row] = np.inf if is_number else np.nan
                long_numbers += numbers[slot, row] == np.inf
    return long_numbers


@noalloc_kernel
def read_lengths(cells: Cells, slot: int, lengths: NDArray[np.float64]) -> None:
    for row in range(len(lengths)):
        lengths[row] = length_of(cells, slot, row)


@noalloc_kernel
def format_cells(
    cells: Cells, slot: int, rows: NDArray[np.int64], scratch: Bytes, formatted: Bytes, sizes: Bytes
) -> int:
    """Write numbers and booleans as text, back to back, and their sizes (0 for no text)."""
    filled = 0
    for index in range(len(rows)):
        text, start, size = text_of(cells, slot, rows[index], scratch)
        sizes[index] = max(size, 0)
        for at in range(start, start + size):
            formatted[filled] = text[at]
            filled += 1
    return filled


def gather_spans(text: Bytes, spans: NDArray[np.uint32]) -> tuple[Bytes, NDArray[np.int64]]:
    """Copy spans of text back to back, and return the offsets between them."""
    offsets = np.zeros(len(spans) + 1, np.int64)
    np.cumsum(spans[:, 1] - spans[:, 0], dtype=np.int64, out=offsets[1:])
    gathered = np.empty(offsets[-1], np.uint8)
    _copy_spans(text, spans, offsets, gathered)
    return gathered, offsets


@noalloc_kernel
def _copy_spans(
    text: Bytes, spans: NDArray[np.uint32], offsets: NDArray[np.int64], gathered: Bytes
) -> None:
    for index in range(len(spans)):
        source, target = np.int64(spans[index, 0]), offsets[index]
        for offset in range(offsets[index + 1] - target):
            gathered[np.uint64(target + offset)] = byte_at(text, source + offset)


@noalloc_kernel
def count_missing(
    kinds: NDArray[np.uint8],
    scored: NDArray[np.bool_],
    watched: NDArray[np.int64],
    counts: NDArray[np.int64],
) -> None:
    """For each (document, slot) in `watched`, count its scored rows that lack the field.

    The slot `EVERY_ROW` counts all the scored rows.
    """
    for index in range(len(watched)):
        rows, slot, count = scored[watched[index, 0]], watched[index, 1], np.uint32(0)
        if slot == EVERY_ROW:
            for row in range(len(rows)):
                count = np.uint32(count + rows[row])
        else:
            slot_kinds = kinds[slot]
            for row in range(len(rows)):
                count = np.uint32(count + (rows[row] & (slot_kinds[row] == MISSING)))
        counts[index] += count
