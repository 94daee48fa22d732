"""`EventBatch`: events from one file, in their order, behind one interface for every format."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rulecast_stream.archive.format import RESERVED
from rulecast_stream.archive.reader import ArchiveRows
from rulecast_stream.columns.arrow.rows import TableRows
from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.field_discovery import MAX_BATCH_CELLS
from rulecast_stream.columns.times import NO_TIME, timestamp_times
from rulecast_stream.columns.values import Event
from rulecast_stream.datasets.projection import ALL_TIME, Period
from rulecast_stream.datasets.times import TimeReader
from rulecast_stream.rules.explain import Origin

RowNumbers = Indexes | Sequence[int]

_HEAD_ROWS = 1000
_BLOCK_CELLS = 500_000


class Rows(Protocol):
    """The interface that each file format implements."""

    def __len__(self) -> int: ...
    def take(self, rows: Indexes) -> Self: ...
    def fields(self) -> list[str]: ...
    def columns(self, fields: Sequence[str]) -> Columns: ...
    def events(self, fields: Sequence[str] | None = None) -> list[Event]: ...
    def messages(self) -> list[bytes]: ...


@dataclass(frozen=True)
class EventBatch:
    """Columns and events are decoded lazily.

    A Parquet batch holds only the projected columns, so its events lack the other fields.
    """

    content: Rows
    file: str
    row_numbers: Indexes  # Each row's index among the file's events.
    projected_fields: tuple[str, ...] | None = None  # The fields of `columns`; None for all.
    is_piped: bool = False
    times_ms: Indexes | None = None  # Event times; `NO_TIME` for a row that has none.
    root: str = ""  # The file or folder that the user named.
    address: str = ""  # The file's absolute path or URL.
    skipped_columns: tuple[str, ...] = ()  # The file's columns that the projection left out.
    hidden_field: str | None = None  # A label: it is read only by name.

    def __len__(self) -> int:
        return len(self.content)

    @property
    def is_archive(self) -> bool:
        return isinstance(self.content, ArchiveRows)

    @cached_property
    def fields(self) -> tuple[str, ...]:
        if self.projected_fields is not None:
            return self.projected_fields
        fields, hidden = self.content.fields(), self.hidden_field
        if hidden is not None:
            fields = [each for each in fields if not f"{each}.".startswith(f"{hidden}.")]
        return tuple(fields)

    @cached_property
    def columns(self) -> Columns:
        return self.read(self.fields)

    def read(self, fields: Sequence[str]) -> Columns:
        """Decode any fields as columns. A field that does not occur is missing in every row."""
        return self.content.columns(tuple(dict.fromkeys(fields)))

    def read_times(self, field: str, reader: TimeReader) -> Indexes:
        content = self.content
        if isinstance(content, TableRows) and content.table.schema.get_field_index(field) >= 0:
            column = content.table[field]
            if pa.types.is_timestamp(column.type):
                return timestamp_times(column)
        return reader.read(self.read([field]), field)

    def take(self, rows: RowNumbers) -> "EventBatch":
        rows = np.asarray(rows, np.int64)
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        return replace(
            self,
            content=self.content.take(rows),
            row_numbers=self.row_numbers[rows],
            times_ms=None if self.times_ms is None else self.times_ms[rows],
        )

    def with_times(self, times_ms: Indexes) -> "EventBatch":
        return replace(self, times_ms=times_ms)

    def within(self, period: Period) -> "EventBatch":
        if period == ALL_TIME or (times_ms := self.times_ms) is None:
            return self
        inside = (times_ms >= period.since_ms) & (times_ms < period.until_ms)
        return self if inside.all() else self.take(np.flatnonzero(inside | (times_ms == NO_TIME)))

    def split_to_fit(self) -> Iterator["EventBatch"]:
        """Split the batch until each piece fits `MAX_BATCH_CELLS`. Ids as keys make many fields."""
        cells = len(self.fields) * len(self)
        if cells <= MAX_BATCH_CELLS or len(self) == 1:
            yield self
            return
        piece_count = min(len(self), int((cells / MAX_BATCH_CELLS) ** 0.5) + 1)
        for rows in np.array_split(np.arange(len(self)), piece_count):
            yield from self.take(rows).split_to_fit()

    def with_all_fields(self) -> Iterator["EventBatch"]:
        return replace(self, projected_fields=None).split_to_fit()

    def head(self) -> "EventBatch":
        return next(self.take(range(min(len(self), _HEAD_ROWS))).with_all_fields())

    def blocks(self, rows: Indexes, fields: Sequence[str]) -> Iterator[tuple[Indexes, Columns]]:
        """Yield the given rows in blocks of bounded size, each with its columns."""
        step = max(_BLOCK_CELLS // max(len(fields), 1), 1)
        for first in range(0, len(rows), step):
            block = rows[first : first + step]
            yield block, self.take(block).read(fields)

    def random_keys(self, seed: int, purpose: str) -> NDArray[np.float64]:
        """A number in [0, 1) for each row, fixed by the arguments, its file and its row number."""
        path = self.file.removeprefix(self.root).replace(os.sep, "/").lstrip("/")
        label = f"{purpose} {path}"
        bits = np.random.PCG64([seed, int.from_bytes(label.encode())])
        first, last = self.row_numbers[[0, -1]].tolist()
        keys = np.empty(last - first + 1)
        np.random.Generator(bits.advance(first)).random(out=keys)
        return keys if len(keys) == len(self) else keys[self.row_numbers - first]

    def in_topics(self, topics: Collection[str] | None) -> Mask:
        """Only archived rows have a topic; other rows match any topics."""
        if topics is not None and isinstance(self.content, ArchiveRows):
            return self.content.in_topics(topics)
        return np.ones(len(self), np.bool_)

    def events(self, rows: RowNumbers, fields: Sequence[str] | None = None) -> list[Event]:
        """Given `fields`, the events may lack all other fields."""
        return self.take(rows).content.events(fields)

    def event_reader(self, rows: Indexes, fields: Sequence[str]) -> Callable[[int], Event]:
        @cache  # Arrow converts many rows far faster than one at a time.
        def events() -> dict[int, Event]:
            return dict(zip(rows.tolist(), self.events(rows, fields), strict=True))

        return lambda row: events()[row]

    def origins(self, rows: RowNumbers) -> list[Origin]:
        rows = np.asarray(rows, np.int64)
        numbers = self.row_numbers[rows].tolist()
        if isinstance(self.content, ArchiveRows):
            metadata = self.content.table.select(
                [n for n in self.content.table.column_names if n in RESERVED]
            )
            origins = ArchiveRows(metadata).take(rows).origins()
            return [
                origin._replace(source=origin.source | {"file": self.file, "row": number})
                for origin, number in zip(origins, numbers, strict=True)
            ]
        times = [NO_TIME] * len(rows) if self.times_ms is None else self.times_ms[rows].tolist()
        # All pipes have the same name, so a piped event is identified by its content.
        addresses = (
            [message.decode() for message in self.take(rows).messages()]
            if self.is_piped
            else [self.address or os.path.realpath(self.file)] * len(rows)
        )
        return [
            Origin.from_row(self.file, number, address, None if time_ms == NO_TIME else time_ms)
            for number, address, time_ms in zip(numbers, addresses, times, strict=True)
        ]

    def messages(self) -> list[bytes]:
        """Each event as JSON. JSON Lines are returned unchanged."""
        return self.content.messages()
