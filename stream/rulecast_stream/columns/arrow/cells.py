"""One Arrow array as the cells of one field. It is vectorized, and releases the GIL."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rulecast_stream.columns.arrow import arrays
from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.kernels.cells import ARRAY, FALSE, NUMBER, OTHER, STRING
from rulecast_stream.columns.values import MAX_WHOLE_NUMBER

# What NumPy widens to a double as it copies.
_DTYPES = {
    pa.from_numpy_dtype(dtype).id: dtype
    for dtype in map(np.dtype, ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"])
}


class ArrayCells(NamedTuple):
    """Unused arrays are None. A dictionary's `codes` index `numbers` and `spans` for each cell."""

    kinds: NDArray[np.uint8]
    numbers: NDArray[Any] | None = None
    spans: NDArray[np.uint64] | None = None  # Start and end in one word, which copies faster.
    codes: Indexes | None = None

    def filter(self, chosen: Mask) -> "ArrayCells":
        if self.codes is not None:
            return self._replace(kinds=self.kinds[chosen], codes=self.codes[chosen])
        numbers, spans = (part if part is None else part[chosen] for part in self[1:3])
        return ArrayCells(self.kinds[chosen], numbers, spans)

    def write_to(self, columns: Columns, slot: int, rows: Indexes | None) -> None:
        """Set these rows' cells, or with None every row's."""
        target_rows = slice(None) if rows is None else rows
        columns.kinds[slot, target_rows] = self.kinds
        targets = columns.numbers[slot], _as_words(columns.spans[slot])
        for part, target in zip((self.numbers, self.spans), targets, strict=True):
            if part is None:
                continue
            if self.codes is None:
                target[target_rows] = part
            elif rows is None:  # A null's code is undefined, and so is clipped.
                part.astype(target.dtype).take(self.codes, mode="clip", out=target)
            else:
                target[rows] = part.take(self.codes, mode="clip")


def to_cells(array: pa.Array, columns: Columns) -> ArrayCells:
    """Read an array of anything but objects. Its text is added to `columns`."""
    if array.type.id in _DTYPES:
        return _number_cells(array, columns)
    if isinstance(array, pa.DictionaryArray) and 0 < len(array.dictionary) <= len(array):
        return _dictionary_cells(array.indices, to_cells(arrays.unwrap(array.dictionary), columns))
    array = arrays.simplify(arrays.unwrap(array))
    if array.type.id in _DTYPES:
        return _number_cells(array, columns)
    if pa.types.is_boolean(array.type):
        return ArrayCells(_where_valid(array, np.uint8(FALSE) - arrays.to_mask(array)))
    if pa.types.is_large_binary(array.type):
        return _text_cells(array, columns)
    if arrays.is_list(array.type):
        return ArrayCells(_all_of_kind(array, ARRAY), arrays.list_sizes(array))
    return ArrayCells(_all_of_kind(array, OTHER))


def _number_cells(array: pa.Array, columns: Columns) -> ArrayCells:
    numbers = _numbers(array)
    if numbers.dtype.kind != "f":
        spans = None
        # A double cannot hold every id, so `Columns.exact_integers` reads their digits.
        if (
            numbers.itemsize == 8
            and max(numbers.max(initial=0), -int(numbers.min(initial=0))) > MAX_WHOLE_NUMBER
        ):
            spans = _text_cells(
                array.cast(pa.large_string()).cast(pa.large_binary()), columns
            ).spans
        return ArrayCells(_all_of_kind(array, NUMBER), numbers, spans)
    finite = np.isfinite(numbers)
    if finite.all():
        return ArrayCells(_all_of_kind(array, NUMBER), numbers)
    kinds = finite * np.uint8(NUMBER) + np.isinf(numbers) * np.uint8(OTHER)
    return ArrayCells(_where_valid(array, kinds), numbers)


def _dictionary_cells(array: pa.Array, values: ArrayCells) -> ArrayCells:
    codes = _numbers(array).astype(np.int64)
    if (values.kinds == values.kinds[0]).all():
        kinds = _all_of_kind(array, values.kinds[0])
    else:
        kinds = _where_valid(array, values.kinds.take(codes, mode="clip"))
    return ArrayCells(kinds, values.numbers, values.spans, codes)


def _text_cells(array: pa.LargeBinaryArray, columns: Columns) -> ArrayCells:
    kinds = _all_of_kind(array, STRING)
    try:
        array.cast(pa.large_string())
    except pa.ArrowInvalid:
        kinds[[isinstance(value, bytes) for value in arrays.python_values(array)]] = OTHER
    _, offset_buffer, text = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(array) + 1, array.offset * 8)
    start = columns.add_text(np.frombuffer(text or b"", np.uint8)[offsets[0] : offsets[-1]])
    offsets = offsets + (start - offsets[0])
    spans = np.empty((len(array), 2), np.uint32)
    spans[:, 0], spans[:, 1] = offsets[:-1], offsets[1:]
    return ArrayCells(kinds, None, _as_words(spans))


def _all_of_kind(array: pa.Array, kind: int) -> NDArray[np.uint8]:
    return _where_valid(array, np.full(len(array), kind, np.uint8))


def _where_valid(array: pa.Array, kinds: NDArray[np.uint8]) -> NDArray[np.uint8]:
    if array.null_count:
        kinds *= arrays.valid(array).view(np.uint8)  # MISSING is zero.
    return kinds


def _numbers(array: pa.Array) -> NDArray[Any]:
    """A view of the values. A null's entry is undefined."""
    dtype = _DTYPES[array.type.id]
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _as_words(spans: NDArray[np.uint32]) -> NDArray[np.uint64]:
    return spans.view(np.uint64)[:, 0]
