"""A batch of events, held field by field. Messages, Parquet and CSV all become this."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.cells import (
    ARRAY,
    FALSE,
    MAX_FORMATTED_BYTES,
    MISSING,
    NUMBER,
    OTHER,
    STRING,
    TRUE,
    Cells,
    convert_strings,
    format_cells,
    gather_spans,
    new_scratch,
    read_lengths,
)
from rulecast_stream.columns.lookups import lookup_all
from rulecast_stream.columns.values import MAX_WHOLE_NUMBER, Event, as_number
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.jit.simd import PADDING, Bytes

Indexes = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_MAX_TEXT_BYTES = 2**32 - 1
_MAX_DIGITS = 20  # Of a 64-bit integer, with its sign.


class Columns:
    """The values of some fields for `rows` events; `Cells` describes the arrays.

    Every cell starts as missing. `text`, if given, must end in `PADDING`.
    """

    def __init__(self, fields: Sequence[str], rows: int, text: bytearray | None = None) -> None:
        self.fields = tuple(fields)
        self.slots = {field: slot for slot, field in enumerate(self.fields)}
        self.rows = rows
        self.kinds = np.zeros((len(fields), rows), np.uint8)
        self.numbers = np.empty((len(fields), rows), np.float64)
        self.spans = np.empty((len(fields), rows, 2), np.uint32)
        self.text = bytearray(PADDING) if text is None else text
        self._check_size()

    @classmethod
    def from_events(cls, events: Sequence[Event], fields: Sequence[str]) -> Self:
        columns = cls(fields, len(events))
        columns.put_events(range(len(events)), events)
        return columns

    @classmethod
    def concatenate(cls, parts: Sequence["Columns"]) -> Self:
        """Stack batches. A field that a part lacks is missing in that part's rows."""
        fields = dict.fromkeys(field for part in parts for field in part.fields)
        whole = cls(list(fields), sum(part.rows for part in parts))
        first = 0
        for part in parts:
            target = [whole.slots[field] for field in part.fields], slice(first, first + part.rows)
            whole.kinds[target], whole.numbers[target] = part.kinds, part.numbers
            whole.spans[target] = part.spans + np.uint32(whole.add_text(part.text))
            first += part.rows
        return whole

    def take(self, rows: Indexes, fields: Sequence[str] | None = None) -> "Columns":
        """Copy some rows, and only the text that they use."""
        taken = Columns(self.fields if fields is None else fields, len(rows))
        for slot, field in enumerate(taken.fields):
            source = self.slots[field]
            taken.kinds[slot] = self.kinds[source, rows]
            taken.numbers[slot] = self.numbers[source, rows]
            strings = np.flatnonzero(taken.kinds[slot] == STRING)
            if len(strings):
                spans = self.spans[source].take(rows[strings], axis=0)
                taken.put_strings(slot, strings, *gather_spans(self.cells.text, spans))
        return taken

    @property
    def cells(self) -> Cells:
        """The arrays for a kernel. The text cannot grow while they are held."""
        return Cells(self.kinds, self.numbers, self.spans, np.frombuffer(self.text, np.uint8))

    def add_text(self, text: Bytes | bytes | bytearray) -> int:
        """Append text, and return its start."""
        start = len(self.text)
        self.text += text.data if isinstance(text, np.ndarray) else text
        self.text += PADDING
        self._check_size()
        return start

    def put_strings(self, slot: int, rows: Indexes, text: Bytes, offsets: Indexes) -> None:
        """Set cells to UTF-8 strings that lie back to back between `offsets`."""
        offsets = offsets + self.add_text(text)
        self.kinds[slot, rows] = STRING
        self.spans[slot, rows, 0], self.spans[slot, rows, 1] = offsets[:-1], offsets[1:]

    def put_events(self, rows: Iterable[int], events: Iterable[Event]) -> None:
        """Fill rows from events. A lazy `events` needs memory for only one."""
        cells = {
            slot * self.rows + row: _to_cell(value)
            for row, event in zip(rows, events, strict=True)
            if event
            for slot, value in enumerate(lookup_all(event, self.fields))
            if value is not None
        }
        indexes, values = list(cells), cells.values()
        if not values:
            return
        kinds, numbers, texts = zip(*values, strict=True)
        sizes = np.fromiter(map(len, texts), np.int64, len(texts))
        ends = sizes.cumsum() + self.add_text(b"".join(texts))
        self.kinds.reshape(-1)[indexes] = kinds
        self.numbers.reshape(-1)[indexes] = numbers
        self.spans.reshape(-1, 2)[indexes] = np.column_stack([ends - sizes, ends])

    def span_texts(self, cells: Indexes) -> pa.LargeStringArray:
        """The text that each of these cells spans."""
        text, offsets = gather_spans(self.cells.text, self.spans.reshape(-1, 2).take(cells, axis=0))
        return _string_array(text, offsets)

    def strings(self, slot: int) -> pa.LargeStringArray:
        """A slot's strings; null where a cell holds anything else."""
        is_string = self.kinds[slot] == STRING
        spans = self.spans[slot] * is_string[:, None]
        return _string_array(*gather_spans(self.cells.text, spans), is_string)

    def convert_long_numbers(self, cells: Indexes) -> None:
        """Have Arrow convert the valid JSON numbers that the kernels cannot round exactly."""
        numbers = np.frombuffer(self.span_texts(cells).cast(pa.float64()).buffers()[1], np.float64)
        numbers = numbers[: len(cells)]
        self.numbers.reshape(-1)[cells] = np.where(np.isfinite(numbers), numbers, np.nan)

    def convert_strings(self, slots: Indexes) -> None:
        """Give the strings in these slots their number, or NaN."""
        if convert_strings(self.cells, slots):
            index, rows = np.nonzero((self.kinds[slots] == STRING) & np.isinf(self.numbers[slots]))
            self.convert_long_numbers(slots[index] * self.rows + rows)

    def as_numbers(self, field: str) -> NDArray[np.float64]:
        """The field as comparisons read it; NaN where it is not a number."""
        slot = self.slots[field]
        self.convert_strings(np.array([slot], np.int64))
        readable = (self.kinds[slot] == NUMBER) | (self.kinds[slot] == STRING)
        return np.where(readable, self.numbers[slot], np.nan)

    def as_lengths(self, field: str) -> NDArray[np.float64]:
        """The field's length; NaN where it has none."""
        lengths = np.empty(self.rows)
        read_lengths(self.cells, self.slots[field], lengths)
        return lengths

    def as_texts(self, field: str) -> pa.LargeStringArray:
        """The field as `in` reads it; null where it has no text."""
        slot = self.slots[field]
        readable = self.kinds[slot] == STRING
        spans = np.where(readable[:, None], self.spans[slot], np.uint32(0))
        others = np.flatnonzero(np.isin(self.kinds[slot], (NUMBER, TRUE, FALSE)))
        text, offsets = gather_spans(self.cells.text, spans)
        if len(others):
            buffer = np.empty(len(others) * MAX_FORMATTED_BYTES, np.uint8)
            sizes = np.empty(len(others), np.uint8)
            buffer = buffer[: format_cells(self.cells, slot, others, new_scratch(), buffer, sizes)]
            readable[others] = sizes > 0
            ends = len(text) + sizes.cumsum(dtype=np.int64)
            spans[:, 0], spans[:, 1] = offsets[:-1], offsets[1:]
            spans[others, 0], spans[others, 1] = ends - sizes, ends
            text, offsets = gather_spans(np.concatenate([text, buffer]), spans)
        return _string_array(text, offsets, readable)

    def exact_integers(self, field: str) -> "Columns":
        """One field, in which an id past 2^53 is a string. It shares this text, and is for reading.

        Such a number is rounded, but its span holds its digits wherever they were known.
        """
        slot, view = self.slots[field], Columns([field], 0, self.text)
        view.rows, view.kinds = self.rows, self.kinds[slot : slot + 1].copy()
        view.numbers, view.spans = self.numbers[slot : slot + 1], self.spans[slot : slot + 1]
        rows = np.flatnonzero(view.kinds[0] == NUMBER)
        if len(rows := rows[np.abs(view.numbers[0, rows]) > MAX_WHOLE_NUMBER]):
            starts, ends = view.spans[0, rows].T
            rows = rows[(starts < ends) & (ends - starts <= _MAX_DIGITS) & (ends <= len(self.text))]
            texts = view.span_texts(rows).cast(pa.large_binary()).to_pylist()
            numbers = [float(text) if text.removeprefix(b"-").isdigit() else 0 for text in texts]
            view.kinds[0, rows[view.numbers[0, rows] == numbers]] = STRING
        return view

    def present(self, field: str) -> Mask:
        present: Mask = self.kinds[self.slots[field]] != MISSING
        return present

    def _check_size(self) -> None:
        if len(self.text) > _MAX_TEXT_BYTES:
            raise InvalidData("one batch of events holds more than 4 GiB of text")


def _to_cell(value: Any) -> tuple[int, float, bytes]:
    if isinstance(value, str):
        return STRING, 0.0, value.encode(errors="surrogatepass")
    if isinstance(value, bool):
        return (TRUE if value else FALSE), 0.0, b""
    if isinstance(value, list | tuple):
        return ARRAY, len(value), b""
    if (number := as_number(value)) is not None:
        is_rounded = isinstance(value, int) and abs(number) > MAX_WHOLE_NUMBER
        return NUMBER, number, b"%d" % value if is_rounded else b""
    is_missing = value is None or (isinstance(value, float) and math.isnan(value))
    return (MISSING if is_missing else OTHER), 0.0, b""


def _string_array(text: Bytes, offsets: Indexes, valid: Mask | None = None) -> pa.LargeStringArray:
    bitmap = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.LargeStringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text), bitmap
    )
