"""From a field's values to the codes of the texts that may be shown for them."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.kernels.cells import NUMBER, STRING, gather_spans
from rulecast_stream.columns.masking import add_texts
from rulecast_stream.windows.dimensions import ABSENT
from rulecast_stream.windows.group_by import KeyIndex, extended
from rulecast_stream.windows.keys import MAX_KEY_CHARS
from rulecast_stream.windows.text_codes import code_of, codes_of

# It changes a copy of one field, whose cells are strings, and returns that or other columns.
Rewrite = Callable[[Columns], Columns]

# Past either, an encoder forgets the values that it knows.
_MAX_VALUES, _MAX_BYTES = 500_000, 2**23


class TextEncoder:
    """Each new value passes through `rewrites` once. After that it costs a hash and a lookup.

    A text that is empty or "-" is absent, and one past `MAX_KEY_CHARS` ends in an ellipsis.
    """

    # By entry.
    _codes: Indexes
    _spans: NDArray[np.uint32]
    _is_used: Mask

    def __init__(self, rewrites: Sequence[Rewrite] = ()) -> None:
        self._rewrites = rewrites
        self._used: list[tuple[Indexes, pa.Array]] = []
        self._clear()

    @property
    def text_bytes(self) -> int:
        """At least the size of the texts that `drain` would return."""
        return len(self._text) + sum(texts.nbytes for _, texts in self._used)

    def encode(self, columns: Columns, field: str, wanted: Mask) -> Indexes:
        """Each row's code; `ABSENT` for a row that is not wanted."""
        if len(self._index) > _MAX_VALUES or len(self._text) > _MAX_BYTES:
            self.forget()
        slot, known = columns.slots[field], len(self._index)
        values = codes_of(columns, slot)
        has_value = values != ABSENT
        if (~has_value & (columns.kinds[slot] == NUMBER)).any():
            columns, slot = columns.exact_integers(field), 0
            values = codes_of(columns)
            has_value = values != ABSENT
            is_inexact = ~has_value & (columns.kinds[slot] == NUMBER)
            values[is_inexact] = columns.numbers[slot, is_inexact].view(np.int64)
            has_value |= is_inexact
        numbers = self._index.number(values[None], wanted & has_value)
        if len(self._index) > known:
            self._learn(columns.take(self._index.first_rows(numbers, known), [field]), known + 1)
        numbers += 1  # The first entry is for the rows with no value.
        self._is_used[numbers] = True
        return self._codes.take(numbers)

    def drain(self) -> list[tuple[Indexes, pa.Array]]:
        """The codes since the last drain and their texts, in no order and with repeats."""
        self._set_aside_used()
        used, self._used = self._used, []
        return used

    def forget(self) -> None:
        """Rewrite every value anew. `drain` still has the texts of earlier codes."""
        self._set_aside_used()
        self._clear()

    def _learn(self, new: Columns, first: int) -> None:
        new = _as_strings(new)
        for rewrite in self._rewrites:
            new = rewrite(new)
        _shorten(new)
        codes, end = codes_of(new), first + new.rows
        codes[(codes == code_of("")) | (codes == code_of("-"))] = ABSENT
        if end > len(self._codes):
            self._codes, self._spans = (
                extended(self._codes, 2 * end),
                extended(self._spans, 2 * end),
            )
            self._is_used = extended(self._is_used, 2 * end)
        text, offsets = gather_spans(new.cells.text, new.spans[0])
        offsets += len(self._text)
        self._text += text.data
        self._codes[first:end] = codes
        self._spans[first:end, 0], self._spans[first:end, 1] = offsets[:-1], offsets[1:]

    def _set_aside_used(self) -> None:
        entries = np.flatnonzero(self._is_used)
        self._is_used[entries] = False
        if len(entries := entries[self._codes[entries] != ABSENT]):
            spans = self._spans.take(entries, axis=0)
            text, offsets = gather_spans(np.frombuffer(self._text, np.uint8), spans)
            buffers = pa.py_buffer(offsets), pa.py_buffer(text)
            texts = pa.LargeStringArray.from_buffers(len(entries), *buffers)
            self._used.append((self._codes[entries], texts))

    def _clear(self) -> None:
        self._index, self._text = KeyIndex(1), bytearray()
        self._codes = np.array([ABSENT], np.int64)
        self._spans = np.zeros((1, 2), np.uint32)
        self._is_used = np.zeros(1, np.bool_)


def replace_strings(columns: Columns, rows: Indexes, change: Callable[[str], str]) -> None:
    """In the first slot. Bytes that are not UTF-8 are replaced before `change` sees them."""
    if len(rows):
        texts = columns.span_texts(rows).cast(pa.large_binary()).to_pylist()
        changed = [change(text.decode(errors="replace")).encode() for text in texts]
        columns.spans[0, rows] = add_texts(columns, changed)


def _as_strings(columns: Columns) -> Columns:
    """So that 42 and "42" are masked alike. A number that a rule's `in` cannot read is a float."""
    if len(rows := np.flatnonzero(columns.kinds[0] != STRING)):
        texts = columns.as_texts(columns.fields[0]).take(rows).to_pylist()
        numbers = columns.numbers[0, rows].tolist()
        written = [(text or repr(n)).encode() for text, n in zip(texts, numbers, strict=True)]
        columns.kinds[0, rows], columns.spans[0, rows] = STRING, add_texts(columns, written)
    if not columns.text.isascii():
        try:
            columns.strings(0).validate(full=True)
        except pa.ArrowInvalid:
            replace_strings(columns, np.arange(columns.rows), str)
    return columns


def _shorten(columns: Columns) -> None:
    sizes = columns.spans[0, :, 1] - columns.spans[0, :, 0]
    replace_strings(
        columns,
        np.flatnonzero(sizes > MAX_KEY_CHARS),
        lambda text: text if len(text) <= MAX_KEY_CHARS else text[: MAX_KEY_CHARS - 1] + "…",
    )
