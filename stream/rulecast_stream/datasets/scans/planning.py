"""Dividing files into parts that can be read apart, in any order and on any machine.

The division depends only on the files, so every engine gives the same results.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby, pairwise
from typing import NamedTuple

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from rulecast_stream.archive.deduplication import OffsetRange, offset_ranges_of, overlapping
from rulecast_stream.archive.file_names import is_merged
from rulecast_stream.archive.format import OFFSET, PARTITION, TIME, TOPIC, is_archive
from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.datasets.engines.engine import Engine
from rulecast_stream.datasets.files import DataFile, FileGone
from rulecast_stream.datasets.listing import find_moved
from rulecast_stream.datasets.packing import pack_by_size
from rulecast_stream.datasets.projection import ALL_TIME, Period
from rulecast_stream.datasets.readers.parquet import open_parquet, read_identities, row_groups

PART_ROWS = 250_000

_ENOUGH_PARTS, _MAX_PARTS = 16, 2000
_MAX_SPANS_PER_FILE = 64  # Each reads the file's footer again, which grows with the file.
_ROWS_PER_OPENING = 5000  # What opening a file costs, in rows read.
_SURVEYED_AT_ONCE_BYTES, _BYTES_PER_OPENING = 64 << 20, 2 << 20
_TEXT_BYTES_PER_ROW, _COMPRESSED_BYTES_PER_ROW = 100, 15
_TICKS_PER_MS = {"milliseconds": 1, "microseconds": 10**3, "nanoseconds": 10**6}


@dataclass(frozen=True)
class FileSlice:
    file: DataFile
    rows: range | None = None  # None: all of a file that can be read only from its start.
    period: Period = ALL_TIME  # No row's time is outside it.
    may_repeat: bool = False  # Its own rows, or those of `overlaps`.
    overlaps: tuple[tuple[DataFile, range], ...] = ()
    problem: str | None = None  # Why the file cannot be read.

    @property
    def cost(self) -> int:
        """In rows."""
        if self.rows is not None:
            return len(self.rows) + _ROWS_PER_OPENING
        is_compressed = self.file.is_compressed
        row_bytes = _COMPRESSED_BYTES_PER_ROW if is_compressed else _TEXT_BYTES_PER_ROW
        return (self.file.size or 0) // row_bytes + _ROWS_PER_OPENING


Part = Sequence[FileSlice]


class RowGroupInfo(NamedTuple):
    """A row group, or a file that has none."""

    span: FileSlice
    runs: Sequence[OffsetRange] = ()


def plan_on(
    engine: Engine,
    files: Sequence[DataFile],
    time_field: str | None,
    period: Period,
    on_progress: Callable[[], None],
) -> list[FileSlice]:
    """`spans_of` the `survey`, with the footers read side by side."""

    def size_of(file: DataFile) -> int:
        return (file.size or 0) + _BYTES_PER_OPENING

    def heeded(surveyed: Iterable[RowGroupInfo | None]) -> Iterator[RowGroupInfo]:
        for each in surveyed:
            on_progress()
            yield from filter(None, [each])

    least = max(sum(map(size_of, files)) // _MAX_PARTS, _SURVEYED_AT_ONCE_BYTES)
    packs = list(pack_by_size(files, size_of, least))
    task = partial(survey, time_field=time_field, period=period)
    if len(packs) <= 1:
        return list(spans_of(task(files)))
    with closing(engine.run(task, packs)) as surveyed:
        return list(spans_of(heeded(surveyed)))


def survey(
    files: Iterable[DataFile], time_field: str | None, period: Period
) -> Iterator[RowGroupInfo]:
    """The row groups that can hold events of the period, from each file's footer."""
    for file in files:
        try:
            yield from _survey_file(file, time_field, period)
        except InvalidData as error:
            yield RowGroupInfo(FileSlice(file, problem=str(error)))


def spans_of(surveyed: Iterable[RowGroupInfo]) -> Iterator[FileSlice]:
    """Neighbouring row groups as one span, and each that may hold repeats as its own."""
    for _, neighbours in groupby(surveyed, lambda each: each.span.file.path.parent):
        for _, of_file in groupby(_with_overlaps(list(neighbours)), lambda span: span.file.path):
            groups = list(of_file)
            rows = sum(len(span.rows or ()) for span in groups)
            least = max(rows // _MAX_SPANS_PER_FILE, PART_ROWS)
            for stretch in _stretches(groups):
                # A compressed file is unpacked whole for each span.
                limit = rows if stretch[0].file.is_compressed else least
                yield from map(
                    _joined, pack_by_size(stretch, lambda span: len(span.rows or ()), limit)
                )


def parts_of(spans: Sequence[FileSlice]) -> list[Part]:
    total = sum(span.cost for span in spans)
    # Each part has a cost of its own, so they grow once there are enough to keep cores busy.
    least = max(PART_ROWS, min(total // _ENOUGH_PARTS, 4 * PART_ROWS), total // _MAX_PARTS)
    return list(pack_by_size(spans, lambda span: span.cost, least))


def _survey_file(file: DataFile, time_field: str | None, period: Period) -> list[RowGroupInfo]:
    try:
        with file.reading():
            if file.is_pipe or file.format() != "parquet":
                return [RowGroupInfo(FileSlice(file))]
            return list(_survey_groups(file, time_field, period))
    except FileGone:
        if (moved := find_moved(file)) is None:
            raise
    # Its rows keep their name and their numbers, and are read from where they went.
    rows = range(moved.rows)
    return (
        [RowGroupInfo(FileSlice(file, rows), offset_ranges_of(read_identities(file, rows)))]
        if rows
        else []
    )


def _survey_groups(
    file: DataFile, time_field: str | None, period: Period
) -> Iterator[RowGroupInfo]:
    parquet = open_parquet(file, with_codes=True)
    names = parquet.schema_arrow.names
    is_ours = is_archive(names)
    time_column = _plain_column(parquet, TIME if is_ours else time_field)
    for index, rows in enumerate(row_groups(parquet.metadata)):
        span = FileSlice(file, rows, _period_of(parquet.metadata, index, time_column))
        if rows and span.period.meets(period):
            places = [TOPIC, PARTITION, OFFSET]
            table = parquet.read_row_group(index, places, use_threads=False) if is_ours else None
            yield RowGroupInfo(span, () if table is None else offset_ranges_of(table))


def _plain_column(parquet: pq.ParquetFile, field: str | None) -> int | None:
    """The one column that is this field, if it holds timestamps or counts since 1970."""
    schema = parquet.schema_arrow
    if field is None or "." in field or schema.get_field_index(field) < 0:
        return None
    if (kind := schema.field(field).type) != pa.int64() and not pa.types.is_timestamp(kind):
        return None
    paths = parquet.reader.column_paths
    return int(paths.index([field]))


def _period_of(metadata: pq.FileMetaData, group: int, column: int | None) -> Period:
    figures = None if column is None else metadata.row_group(group).column(column).statistics
    if not figures or not figures.has_min_max or figures.null_count != 0:
        return ALL_TIME
    if figures.physical_type != "INT64":
        return ALL_TIME
    low, high = figures.min_raw, figures.max_raw
    if unit := orjson.loads(figures.logical_type.to_json()).get("timeUnit"):
        first_ms, last_ms = low // _TICKS_PER_MS[unit], high // _TICKS_PER_MS[unit]
    elif 0 < high < 1.2 * low:  # So near each other, both are counts in one unit, or both dates.
        first_ms, last_ms = read_time(low), read_time(high)
    else:
        return ALL_TIME
    if first_ms is None or last_ms is None or not 0 <= first_ms <= last_ms < ALL_TIME.until_ms:
        return ALL_TIME  # Some rows have no time, and those are in every period.
    return Period(first_ms, last_ms + 2)  # Fractions of a millisecond may round up.


def _with_overlaps(neighbours: Sequence[RowGroupInfo]) -> Iterator[FileSlice]:
    """Covers one hour's folder, since a repeat has the time of its original."""
    spans = [each.span for each in neighbours]
    # The earlier row counts, but a merged file's is the copy: it may be the one that is damaged.
    ranks = [(is_merged(span.file.path.name), index) for index, span in enumerate(spans)]
    for index, others in enumerate(overlapping([each.runs for each in neighbours])):
        before = [spans[other] for other in sorted(others) if ranks[other] < ranks[index]]
        if before or not all(run.rises for run in neighbours[index].runs):
            overlaps = tuple((span.file, span.rows) for span in before if span.rows)
            yield replace(spans[index], may_repeat=True, overlaps=overlaps)
        else:
            yield spans[index]


def _stretches(groups: Sequence[FileSlice]) -> Iterator[list[FileSlice]]:
    stretch = [groups[0]]
    for before, span in pairwise(groups):
        follows = before.rows and span.rows and before.rows.stop == span.rows.start
        if not follows or before.may_repeat or span.may_repeat:
            yield stretch
            stretch = []
        stretch.append(span)
    yield stretch


def _joined(spans: Sequence[FileSlice]) -> FileSlice:
    first, last = spans[0], spans[-1]
    if first.rows is None or last.rows is None:
        return first
    rows = range(first.rows.start, last.rows.stop)
    period = reduce(Period.spanning, (span.period for span in spans))
    return replace(first, rows=rows, period=period)
