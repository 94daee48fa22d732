"""A uniform sample of any number of rows, in bounded memory.

Every row has a random key, and the rows with the smallest keys are kept, so the samples of
separate parts merge into the sample of the whole. Only the cells that are present are held, so
which fields to keep can wait until the end.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.kernels.cells import STRING
from rulecast_stream.columns.times import NO_TIME

MAX_FIELDS = 1000
MAX_CELLS = 20_000_000  # Fields times rows.
MAX_HELD_BYTES = 384 * 2**20

Keys = NDArray[np.float64]

_CELL_BYTES = 12
_SLACK = 1.25  # How far past its limits the reservoir grows before it is thinned.
_SMALL_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class _Chunk:
    # By row:
    keys: Keys
    times_ms: Indexes
    sizes: Indexes  # How many cells.
    weights: Indexes  # How many bytes.
    # By cell, row after row:
    slots: NDArray[Any]
    kinds: NDArray[np.uint8]
    numbers: NDArray[np.float64]  # Of the cells that are no string.
    strings: pa.LargeStringArray

    @classmethod
    def of(cls, columns: Columns, keys: Keys, times_ms: Indexes) -> "_Chunk":
        rows, slots = np.nonzero(columns.kinds.T)
        cells = slots * columns.rows + rows
        kinds = columns.kinds.take(cells)
        is_string = kinds == STRING
        strings = columns.span_texts(cells[is_string])
        sizes = np.count_nonzero(columns.kinds, axis=0)
        texts = np.bincount(rows[is_string], np.diff(_offsets(strings)), columns.rows)
        weights = (sizes + 3) * _CELL_BYTES + texts.astype(np.int64)
        numbers = columns.numbers.take(cells[~is_string])
        return cls(keys, times_ms, sizes, weights, slots, kinds, numbers, strings)

    @cached_property
    def size_bytes(self) -> int:
        return int(self.weights.sum())

    def __add__(self, later: "_Chunk") -> "_Chunk":
        arrays = map(np.concatenate, zip(self._arrays, later._arrays, strict=True))
        return _Chunk(*arrays, pa.concat_arrays([self.strings, later.strings]))  # type: ignore[call-arg]

    def only(self, rows: Mask) -> "_Chunk":
        if rows.all():
            return self
        cells, is_string = np.repeat(rows, self.sizes), self.kinds == STRING
        masks = rows, rows, rows, rows, cells, cells, cells[~is_string]
        arrays = (array[mask] for array, mask in zip(self._arrays, masks, strict=True))
        return _Chunk(*arrays, self.strings.filter(cells[is_string]))  # type: ignore[call-arg]

    def renumbered(self, slots: Indexes) -> "_Chunk":
        narrow = slots.astype(np.min_scalar_type(slots.max(initial=0)))
        return replace(self, slots=narrow[self.slots])

    def scatter(self, slots: Indexes, rows: Indexes, columns: Columns) -> None:
        """Put the cells in these rows of `columns`. A slot of -1 leaves its field out."""
        cells = slots[self.slots] * columns.rows + np.repeat(rows, self.sizes)
        kept, is_string = cells >= 0, self.kinds == STRING
        columns.kinds.reshape(-1)[cells[kept]] = self.kinds[kept]
        columns.numbers.reshape(-1)[cells[kept & ~is_string]] = self.numbers[kept[~is_string]]
        if len(strings := self.strings.filter(kept[is_string])):
            ends = _offsets(strings) + columns.add_text(bytes(strings.buffers()[2] or b""))
            spans = np.column_stack([ends[:-1], ends[1:]])
            columns.spans.reshape(-1, 2)[cells[kept & is_string]] = spans

    @property
    def _arrays(self) -> tuple[NDArray[Any], ...]:
        by_row = self.keys, self.times_ms, self.sizes, self.weights
        return *by_row, self.slots, self.kinds, self.numbers


@dataclass(frozen=True)
class ReservoirSample:
    """The kept rows, in the order in which they came. They take half the room of `columns`."""

    fields: tuple[str, ...]
    fields_past_cap: tuple[str, ...]  # The rarest, beyond `MAX_FIELDS`.
    times_ms: Indexes
    _names: list[str]
    _chunks: list[_Chunk]

    def columns(self, rows: Indexes | None = None, fields: Sequence[str] | None = None) -> Columns:
        rows = np.arange(len(self.times_ms)) if rows is None else rows
        columns = Columns(self.fields if fields is None else fields, len(rows))
        slots = np.array([columns.slots.get(name, -1) for name in self._names], np.int64)
        places = np.full(len(self.times_ms), -1)
        places[rows] = np.arange(len(rows))
        for chunk in self._chunks:
            own, places = np.split(places, [len(chunk.keys)])
            chunk.only(own >= 0).scatter(slots, own[own >= 0], columns)
        return columns


class Reservoir:
    """`limit`, where the number of rows is known, spares it the rows that it would drop later."""

    def __init__(self, max_rows: int, limit: float = 1.0) -> None:
        self._limit = limit  # Every row whose key is below it is held.
        self._max_rows = max_rows
        self._slots: dict[str, int] = {}
        self._chunks: list[_Chunk] = []
        self._rows = self._bytes = 0

    def wants(self, keys: Keys, eligible: Mask) -> Indexes:
        """Which of a batch's eligible rows to `add`."""
        rows = np.flatnonzero(eligible & (keys < self._limit))
        if len(rows) > self._max_rows:
            self._limit = float(np.partition(keys[rows], self._max_rows)[self._max_rows])
            rows = rows[keys[rows] < self._limit]
        return rows

    def add(self, columns: Columns, keys: Keys, times_ms: Indexes | None = None) -> None:
        times_ms = np.full(len(keys), NO_TIME) if times_ms is None else times_ms
        self._append(columns.fields, [_Chunk.of(columns, keys, times_ms)])

    def merge(self, later: "Reservoir") -> None:
        self._limit = min(self._limit, later._limit)
        self._append(list(later._slots), later._chunks)

    def finish(self) -> "ReservoirSample":
        self._thin(self._max_rows)
        names, ranked = list(self._slots), np.argsort(-self._counts(), kind="stable")
        fields = tuple(names[slot] for slot in np.sort(ranked[:MAX_FIELDS]))
        past_cap = tuple(names[slot] for slot in np.sort(ranked[MAX_FIELDS:]))
        self._thin(MAX_CELLS // max(len(fields), 1))
        times_ms = np.concatenate([np.empty(0, np.int64), *(c.times_ms for c in self._chunks)])
        return ReservoirSample(fields, past_cap, times_ms, list(self._slots), self._chunks)

    def _append(self, fields: Sequence[str], chunks: Sequence[_Chunk]) -> None:
        numbers = [self._slots.setdefault(field, len(self._slots)) for field in fields]
        slots = np.array(numbers, np.int64)
        for chunk in chunks:
            self._rows += len(chunk.keys)
            self._bytes += chunk.size_bytes
            chunk = chunk.renumbered(slots)
            # From billions of rows each batch gives only a few, and a chunk has a cost of its own.
            while self._chunks and self._chunks[-1].size_bytes <= min(
                2 * chunk.size_bytes, _SMALL_CHUNK_BYTES
            ):
                chunk = self._chunks.pop() + chunk
            self._chunks.append(chunk)
        if self._rows > self._max_rows * _SLACK or self._bytes > MAX_HELD_BYTES * _SLACK:
            self._thin(self._max_rows)

    def _thin(self, max_rows: int) -> None:
        if not self._chunks:
            return
        keys = np.concatenate([chunk.keys for chunk in self._chunks])
        order = np.argsort(keys)
        weights = np.concatenate([chunk.weights for chunk in self._chunks])[order].cumsum()
        if (fitting := max(min(max_rows, int(weights.searchsorted(MAX_HELD_BYTES))), 1)) < len(
            keys
        ):
            self._limit = min(self._limit, float(keys[order[fitting]]))
        for index, chunk in enumerate(self._chunks):  # In place, so that two copies are never held.
            self._chunks[index] = chunk.only(chunk.keys < self._limit)
        self._chunks = [chunk for chunk in self._chunks if len(chunk.keys)]
        self._rows = sum(len(chunk.keys) for chunk in self._chunks)
        self._bytes = sum(chunk.size_bytes for chunk in self._chunks)
        if len(self._slots) > MAX_FIELDS:
            self._forget_unused_fields()

    def _forget_unused_fields(self) -> None:
        """Where keys hold ids, the names would pile up."""
        is_used = self._counts() > 0
        used = (name for name, slot in self._slots.items() if is_used[slot])
        self._slots = {name: slot for slot, name in enumerate(used)}
        slots = (is_used.cumsum() - 1).clip(0)
        self._chunks = [chunk.renumbered(slots) for chunk in self._chunks]

    def _counts(self) -> Indexes:
        counts = np.zeros(len(self._slots), np.int64)
        for chunk in self._chunks:
            counts += np.bincount(chunk.slots, minlength=len(counts))
        return counts


def _offsets(strings: pa.LargeStringArray) -> Indexes:
    if not len(strings):
        return np.zeros(1, np.int64)
    return np.frombuffer(strings.buffers()[1], np.int64, len(strings) + 1, 8 * strings.offset)
