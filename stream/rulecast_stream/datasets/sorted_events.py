"""`SortedEvents`: any source's events in time order, to be read by period as often as needed."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from rulecast_stream.columns.arrow.rows import RecordRows
from rulecast_stream.columns.columns import Indexes
from rulecast_stream.core.time import DAY_MS
from rulecast_stream.datasets.batch import EventBatch, Rows
from rulecast_stream.datasets.external_sort import ExternalSort, TimedRows
from rulecast_stream.datasets.projection import ALL_TIME, Period
from rulecast_stream.datasets.readers.csv_rows import CsvRows
from rulecast_stream.datasets.readers.json_lines import JsonRows
from rulecast_stream.datasets.scans.jobs import Job

_Result = TypeVar("_Result")

_ROW_BITS = 40  # A position is a file's number, and then a row's number in this many bits.


class SortedSpan(NamedTuple):
    first_ms: int
    last_ms: int
    events: int

    def joined(self, other: "SortedSpan") -> "SortedSpan":
        first_ms, last_ms = min(self.first_ms, other.first_ms), max(self.last_ms, other.last_ms)
        return SortedSpan(first_ms, last_ms, self.events + other.events)


class SortedBatch(NamedTuple):
    """A batch may mix files, so its `row_numbers` only count from the start of the period."""

    batch: EventBatch
    times_ms: Indexes
    positions: Indexes  # For `SortedEvents.locate`.


class SortedEvents:
    """Add every batch, then `finish`. No batch lists `hidden_field`, so no sample holds it."""

    def __init__(self, hidden_field: str | None = None) -> None:
        self.time_field: str | None = None
        self._hidden_field = hidden_field
        self.without_time = 0  # Such events are left out.
        self.resolution_ms = 0  # Every time is a multiple of it.
        self._sort = ExternalSort()
        self._days: dict[int, SortedSpan] = {}
        self._files: dict[str, int] = {}
        self._groups: dict[Hashable, int] = {}
        self._decoders: list[Callable[[pa.RecordBatch], Rows]] = []

    def close(self) -> None:
        self._sort.close()

    def add(self, batch: EventBatch, times_ms: Indexes) -> None:
        key, table, decoder = _encode(batch.content)
        group = self._groups.setdefault(key, len(self._groups))
        if group == len(self._decoders):
            self._decoders.append(decoder)
        file = self._files.setdefault(batch.file, len(self._files))
        rows = TimedRows(group, table, times_ms, batch.row_numbers + (file << _ROW_BITS))
        rows = rows.take(np.flatnonzero(times_ms >= 0))
        self.without_time += len(batch) - len(rows.times_ms)
        if len(rows.times_ms):
            self._sort.add(rows)
            self.resolution_ms = int(np.gcd.reduce(rows.times_ms, initial=self.resolution_ms))
            self._count_days(np.sort(rows.times_ms))

    def finish(self) -> None:
        self._sort.finish()

    @property
    def days(self) -> list[SortedSpan]:
        """Each day that has events, in order."""
        return sorted(self._days.values())

    def locate(self, position: int) -> dict[str, str | int]:
        """The file and the row of an event, as an anomaly's `source` gives them."""
        file, row = divmod(position, 1 << _ROW_BITS)
        return {"file": list(self._files)[file], "row": row}

    def read(self, period: Period = ALL_TIME) -> Iterator[list[SortedBatch]]:
        """Chunks in time order. Within one, there is a sorted batch for each format and schema."""
        first = 0
        for chunk in self._sort.read(period):
            batches, ranks = [], _ranks(chunk)
            for (group, table, times_ms, positions), numbers in zip(chunk, ranks, strict=True):
                rows = self._decoders[group](table)
                batch = EventBatch(
                    rows,
                    "",
                    first + numbers,
                    (),
                    times_ms=times_ms,
                    hidden_field=self._hidden_field,
                )
                batches.append(SortedBatch(batch, times_ms, positions))
            first += sum(map(len, ranks))
            yield batches

    def view(self, period: Period) -> "PeriodSource":
        return PeriodSource(self, period)

    def _count_days(self, times_ms: Indexes) -> None:
        for times in np.split(times_ms, np.flatnonzero(np.diff(times_ms // DAY_MS)) + 1):
            span = SortedSpan(int(times[0]), int(times[-1]), len(times))
            known = self._days.get(day := span.first_ms // DAY_MS)
            self._days[day] = known.joined(span) if known else span


class PeriodSource:
    """A `JobSource` of one period. Its samples depend on no file's name and on no later event."""

    is_stream = True  # Training then makes do with its sample, and reads the period only once.
    has_many_parts = False

    def __init__(self, events: SortedEvents, period: Period) -> None:
        self.time_field = events.time_field
        self._events, self._period = events, period

    def run(self, job: Job[_Result]) -> _Result:
        result, fields = job.start(), tuple(dict.fromkeys(job.projection.fields))
        for chunk in self._events.read(job.projection.period.within(self._period)):
            for batch, _, _ in chunk:
                for piece in replace(batch, projected_fields=fields).split_to_fit():
                    result = job.add(result, piece)
        return result


def _ranks(chunk: Sequence[TimedRows]) -> list[Indexes]:
    """Each row's place in the whole chunk, so that a sample is the same in any mix of formats."""
    if len(chunk) == 1:
        return [np.arange(len(chunk[0].times_ms))]
    times_ms = np.concatenate([part.times_ms for part in chunk])
    order = np.lexsort((np.concatenate([part.sequence for part in chunk]), times_ms))
    return np.split(np.argsort(order), np.cumsum([len(part.times_ms) for part in chunk[:-1]]))


def _encode(rows: Rows) -> tuple[Hashable, pa.RecordBatch, Callable[[pa.RecordBatch], Rows]]:
    """What rows must share to be stored together, their table, and the way back from it."""
    if isinstance(rows, JsonRows):
        return JsonRows, rows.to_table(), JsonRows.from_table
    if isinstance(rows, CsvRows):
        key = repr(replace(rows.layout, remarks=[])), tuple(rows.written.schema)
        return key, _without_dictionaries(rows.written), partial(CsvRows, layout=rows.layout)
    assert isinstance(rows, RecordRows)
    table = _without_dictionaries(rows.table)
    kind: Any = type(rows)
    return (kind, tuple(table.schema)), table, kind


def _without_dictionaries(table: pa.RecordBatch) -> pa.RecordBatch:
    """Every block of the sort would repeat the whole dictionary."""
    columns = [
        column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column
        for column in table.columns
    ]
    return pa.record_batch(columns, table.schema.names)
