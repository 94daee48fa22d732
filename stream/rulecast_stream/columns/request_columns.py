"""A field's routes, agent families and punctuation, and its text in lower case, for a batch."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Columns, Indexes
from rulecast_stream.columns.kernels import requests
from rulecast_stream.columns.kernels.cells import STRING, Cells
from rulecast_stream.columns.kernels.urls import max_route_bytes
from rulecast_stream.jit.simd import PADDING, Bytes

_MODES = {"route": requests.WRITE_ROUTE, "family": requests.WRITE_FAMILY, None: requests.WRITE_COPY}
_MEMO_SIZE = 4096


class Part(NamedTuple):
    """A field, or what a condition's `of` takes from it."""

    field: str
    of: str | None = None
    is_lowered: bool = False


def read_texts(columns: Columns, field: str, of: Literal["route", "family"]) -> pa.LargeStringArray:
    """Each row's route or family; null where the field is not a string."""
    return read_parts(columns.cells, columns.slots, [Part(field, of)])[0].strings(0)


def read_punctuation(columns: Columns, field: str) -> NDArray[np.int64]:
    """Each row's marks, with bit i for `MARKS[i]`; -1 where the field is not a string."""
    return read_parts(columns.cells, columns.slots, [Part(field, "punctuation")])[1].ravel()


def read_parts(
    cells: Cells, slots: Mapping[str, int], parts: Sequence[Part]
) -> tuple[Columns, NDArray[np.int64]]:
    """Texts and marks, each with a slot for every part. Only one of the two is filled."""
    rows = cells.kinds.shape[1]
    texts = Columns([part.field for part in parts], rows)
    marks = np.empty((len(parts), rows), np.int64)
    # Agents repeat, and take long to read. A URL is read as quickly as it could be looked up.
    agents = {part.field for part in parts if part.of == "family"}
    by_field = {field: _Strings(cells, slots[field], field in agents) for field in texts.slots}
    for slot, part in enumerate(parts):
        strings = by_field[part.field]
        if part.of == "punctuation":
            requests.write_marks(cells, strings.slot, strings.firsts, marks[slot])
        else:
            _put_texts(texts, slot, strings, part)
    return texts, marks


class _Strings:
    """The strings of one slot. `firsts` gives each row the one that is read in its place."""

    def __init__(self, cells: Cells, slot: int, by_content: bool) -> None:
        self.cells, self.slot = cells, slot
        self.firsts: Indexes = np.empty(cells.kinds.shape[1], np.int64)
        self._texts: dict[str | None, tuple[Bytes, NDArray[np.uint32]]] = {}
        memo = np.full(_MEMO_SIZE, requests.NO_STRING, np.int64)
        self._size, long_strings = requests.find_repeats(cells, slot, by_content, memo, self.firsts)
        if long_strings:
            # All rows of a dictionary column may share one long string, so none of those is missed.
            rows = np.flatnonzero(self.firsts == requests.LONG_STRING)
            spans = cells.spans[slot, rows]
            words = spans.view(np.uint64)[:, 0]
            _, distinct, codes = np.unique(words, return_index=True, return_inverse=True)
            self.firsts[rows] = rows[distinct[codes]]
            self._size += int(np.diff(spans[distinct]).sum())

    def texts(self, of: str | None) -> tuple[Bytes, NDArray[np.uint32]]:
        """The texts back to back, and each row's span of them."""
        if of not in self._texts:
            rows = len(self.firsts)
            out = np.empty(max_route_bytes(self._size, rows) + len(PADDING), np.uint8)
            spans = np.empty((rows, 2), np.uint32)
            size = requests.write_texts(self.cells, self.slot, self.firsts, _MODES[of], out, spans)
            self._texts[of] = out[:size], spans
        return self._texts[of]


def _put_texts(target: Columns, slot: int, strings: _Strings, part: Part) -> None:
    text, spans = strings.texts(part.of)
    start = target.add_text(text.tobytes().lower() if part.is_lowered else text)
    np.add(spans, np.uint32(start), out=target.spans[slot])
    kinds = strings.cells.kinds[strings.slot]
    if part.of is None:  # Numbers and booleans have a text too, which has no capitals.
        target.kinds[slot], target.numbers[slot] = kinds, strings.cells.numbers[strings.slot]
    else:
        target.kinds[slot] = (kinds == STRING) * np.uint8(STRING)
