"""Reading one JSON string, number, boolean or null into its cell."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.cells import FALSE, MISSING, NUMBER, OTHER, STRING, TRUE, Cells
from rulecast_stream.columns.kernels.numbers import number_end, plain_decimals, plain_value
from rulecast_stream.columns.kernels.tokens import COLON, QUOTE, UNSURE, closing_quote, plain_end
from rulecast_stream.jit.decorators import inline
from rulecast_stream.jit.simd import Bytes, byte_at, word_at

# Temporary kinds, which the scanner resolves after the kernel. ESCAPED is a string with escapes.
LONG_NUMBER, OBJECT, ESCAPED = range(OTHER + 1, OTHER + 4)

_TRUE_WORD, _FALSE_WORD, _NULL_WORD = (
    int.from_bytes(word, "little") for word in (b"true", b"false", b"null")
)
_FOUR_BYTES, _FIVE_BYTES = 2**32 - 1, 2**40 - 1


class FlatCells(NamedTuple):
    """The arrays of `Cells` with one index, `slot * rows + row`, which is quicker to compute."""

    kinds: NDArray[np.uint8]
    numbers: NDArray[np.float64]
    spans: NDArray[np.uint32]
    text: Bytes
    slots: int
    rows: int


def flat_cells(cells: Cells) -> FlatCells:
    kinds, numbers, spans, text = cells
    return FlatCells(kinds.ravel(), numbers.ravel(), spans.ravel(), text, *kinds.shape)


@inline
def store(cells: FlatCells, cell: int, kind: int, start: int, end: int, number: float) -> None:
    cells.kinds[np.uint64(cell)], cells.numbers[np.uint64(cell)] = kind, number
    cells.spans[np.uint64(2 * cell)], cells.spans[np.uint64(2 * cell + 1)] = start, end


@inline
def store_scalar(
    cells: FlatCells, cell: int, kind: int, start: int, end: int, decimals: int
) -> None:
    if kind == NUMBER:
        number = np.inf if decimals == UNSURE else plain_value(cells.text, start, end, decimals)
        store(cells, cell, LONG_NUMBER if number == np.inf else NUMBER, start, end, number)
    elif kind == STRING or kind == ESCAPED:
        store(cells, cell, kind, start + 1, end - 1, 0.0)
    else:
        store(cells, cell, kind, start, end, 0.0)


@inline
def _read_literal(text: Bytes, at: int) -> tuple[int, int]:
    word = word_at(text, at)
    is_true, is_false = word & _FOUR_BYTES == _TRUE_WORD, word & _FIVE_BYTES == _FALSE_WORD
    is_null = word & _FOUR_BYTES == _NULL_WORD
    # Branch-free, since the branch would be unpredictable.
    kind = TRUE * is_true + FALSE * is_false + MISSING * is_null
    return (kind if is_true + is_false + is_null else UNSURE), at + 4 + is_false


@inline
def read_scalar(text: Bytes, at: int) -> tuple[int, int]:
    """Return the kind of the value that starts here, or `UNSURE`, and its end."""
    first = byte_at(text, at)
    if first == QUOTE:
        quote, escaped = closing_quote(text, at + 1)
        return (UNSURE if quote == UNSURE else ESCAPED if escaped else STRING), quote + 1
    if first < COLON:
        end, in_range = number_end(text, at, len(text))
        return (NUMBER if in_range & (end != UNSURE) else UNSURE), end
    return _read_literal(text, at)


@inline
def plain_scalar(text: Bytes, start: int, end: int) -> tuple[int, int]:
    """The kind and decimals of a span that is one scalar: ASCII, with no escape or exponent."""
    first = byte_at(text, start)
    if first == QUOTE:
        quote = plain_end(text, start + 1)
        return (STRING if quote + 1 == end and byte_at(text, quote) == QUOTE else UNSURE), 0
    if first < COLON:
        decimals = plain_decimals(text, start, end)
        return (UNSURE if decimals == UNSURE else NUMBER), decimals
    kind, literal_end = _read_literal(text, start)
    return (kind if literal_end == end else UNSURE), 0
