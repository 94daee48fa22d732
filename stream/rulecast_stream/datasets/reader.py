"""Reading a part, a table or standard input as batches, whatever the format."""

import os
import socket
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rulecast_stream.archive.deduplication import first_occurrences, offset_ranges_of
from rulecast_stream.archive.format import IDENTITY, is_archive
from rulecast_stream.archive.reader import ArchiveRows, read_rows
from rulecast_stream.columns.columns import Mask
from rulecast_stream.core.errors import InvalidData, StorageError
from rulecast_stream.datasets.batch import EventBatch, Rows
from rulecast_stream.datasets.files import DataFile
from rulecast_stream.datasets.projection import ALL_TIME, Projection
from rulecast_stream.datasets.readers.csv import read_csv
from rulecast_stream.datasets.readers.frames import record_batches, to_table
from rulecast_stream.datasets.readers.json_lines import read_json
from rulecast_stream.datasets.readers.parquet import read_identities, read_parquet
from rulecast_stream.datasets.scans.planning import FileSlice, spans_of, survey
from rulecast_stream.datasets.skipped import SkipLog
from rulecast_stream.datasets.times import TimeReader

STANDARD_INPUT = "-"

_FILES_ASKED_FOR_ORDER = 50


@dataclass(frozen=True)
class SourceInfo:
    """What a source's files have in common."""

    name: str
    is_folder: bool = False
    is_stream: bool = False
    time_field: str | None = None
    local_path: Path | None = None


class BatchReader:
    """One pass. It tells `skipped` and `times` what it meets."""

    def __init__(
        self, root: SourceInfo, needs: Projection, skipped: SkipLog, times: TimeReader
    ) -> None:
        self._root, self._skipped, self._times = root, skipped, times
        self._needs = replace(needs, soon=[*needs.soon, *filter(None, [root.time_field])])
        self._stored = None if needs.others else self._needs.named

    def of_part(self, part: Iterable[FileSlice]) -> Iterator[EventBatch]:
        """Raises `InvalidData` for a file that cannot be read, unless it is one of a folder's."""
        for span in part:
            try:
                yield from self._finished(self._of_span(span), _place_of(span.file))
            except InvalidData as error:
                if self._root.local_path and not self._root.local_path.exists():
                    raise StorageError(
                        f"{self._root.local_path} does not exist on {socket.gethostname()}; "
                        "Spark's executors need the data on S3, or mounted at the same path"
                    ) from None
                if not self._root.is_folder:
                    raise
                self._skipped.add_file(span.file.name, str(error))

    def of_standard_input(self) -> Iterator[EventBatch]:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
            rows = read_json(stream, self._root.name, self._needs.scanned, {}, self._skipped)
            yield from self._finished(_numbered(STANDARD_INPUT, rows))

    def of_table(self, table: Any) -> Iterator[EventBatch]:
        identities, fresh = to_table(table, IDENTITY), None
        if is_archive(identities.column_names) and not all(
            r.rises for r in offset_ranges_of(identities)
        ):
            fresh = first_occurrences(identities)
        batches = _numbered("", map(read_rows, record_batches(table, self._stored)))
        return self._finished(_without_repeats(batches, fresh, 0))

    def _of_span(self, span: FileSlice) -> Iterator[EventBatch]:
        file = span.file
        if span.problem:
            raise InvalidData(span.problem)
        if self._root.is_folder and file.is_pipe:
            raise InvalidData(f"{file.name}: not a regular file")
        if span.rows is not None:
            fresh = None
            if span.may_repeat:
                others = (read_identities(*each) for each in span.overlaps)
                fresh = first_occurrences(read_identities(file, span.rows), others)
            yield from _without_repeats(self._of_parquet(file, span.rows), fresh, span.rows.start)
            return
        with file.reading():
            yield from self._of_whole_file(file)

    def _of_parquet(self, file: DataFile, rows: range) -> Iterator[EventBatch]:
        first, partition = rows.start, file.partition()
        for table, unread in read_parquet(file, rows, self._needs):
            table = table if is_archive(table.schema.names) else _with_fields(table, partition)
            numbers = np.arange(first, first := first + table.num_rows)
            yield EventBatch(read_rows(table), file.name, numbers, unread=unread)

    def _of_whole_file(self, file: DataFile) -> Iterator[EventBatch]:
        kind, partition, needs = file.format(), file.partition(), self._needs
        if kind == "json":
            with file.open() as stream:
                rows = read_json(stream, file.name, needs.scanned, partition, self._skipped)
                yield from _numbered(file.name, rows)
            return
        with file.for_arrow() as local:
            if kind == "csv":
                tables = read_csv(local, self._stored, needs.verbatim, self._skipped)
                tables = (_with_fields(table, partition) for table in tables)
                yield from _numbered(file.name, map(read_rows, tables))
            else:  # Parquet from a pipe, which only now has a footer to look at.
                for span in spans_of(survey([local], None, ALL_TIME)):
                    yield from self._of_span(span)

    def _finished(self, batches: Iterable[EventBatch], place: str = "") -> Iterator[EventBatch]:
        root, wanted = self._root, tuple(dict.fromkeys(self._needs.fields))
        for batch in batches:
            batch = replace(
                batch, wanted=wanted, is_piped=root.is_stream, root=root.name, place=place
            )
            if isinstance(batch.content, ArchiveRows):
                batch = batch.with_times(batch.content.times_ms())
            elif root.time_field is not None:
                batch = batch.with_times(batch.read_times(root.time_field, self._times))
            if len(batch := batch.within(self._needs.period)):
                yield from batch.bounded()


def primed_times(root: SourceInfo, spans: Sequence[FileSlice]) -> TimeReader:
    """A reader that has learned from the first files whether the day or the month comes first."""
    times = TimeReader()
    for span in spans[:_FILES_ASKED_FOR_ORDER] if root.time_field and len(spans) > 1 else ():
        with suppress(InvalidData):  # The scan itself names it.
            next(BatchReader(root, Projection(), SkipLog(), times).of_part([span]), None)
        if not times.wants_order:
            break
    return times.blank()


def _place_of(file: DataFile) -> str:
    whole = DataFile(file.path).name
    return whole if file.is_remote else os.path.realpath(whole)


def _numbered(name: str, parts: Iterable[Rows]) -> Iterator[EventBatch]:
    first = 0
    for rows in parts:
        yield EventBatch(rows, name, np.arange(first, first := first + len(rows)))


def _without_repeats(
    batches: Iterable[EventBatch], fresh: Mask | None, first: int
) -> Iterator[EventBatch]:
    for batch in batches:
        yield batch if fresh is None else batch.take(fresh[batch.row_numbers - first].nonzero()[0])


def _with_fields(table: pa.RecordBatch, partition: dict[str, str]) -> pa.RecordBatch:
    for field, value in partition.items():
        if field not in table.schema.names:
            table = table.append_column(field, pa.repeat(value, table.num_rows))
    return table
