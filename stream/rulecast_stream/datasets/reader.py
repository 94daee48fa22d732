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

from rulecast_stream.archive.column_names import lookalike_remark, lookalikes
from rulecast_stream.archive.deduplication import find_offset_ranges, first_occurrences
from rulecast_stream.archive.format import IDENTITY, is_archive
from rulecast_stream.archive.reader import ArchiveRows, read_rows
from rulecast_stream.columns.arrow.rows import TableRows
from rulecast_stream.columns.columns import Mask
from rulecast_stream.core.errors import InvalidData, StorageError
from rulecast_stream.datasets.batch import EventBatch, Rows
from rulecast_stream.datasets.cancellation import raise_if_cancelled
from rulecast_stream.datasets.files import DataFile
from rulecast_stream.datasets.projection import ALL_TIME, Projection
from rulecast_stream.datasets.readers.csv import read_csv
from rulecast_stream.datasets.readers.csv_layout import find_layout
from rulecast_stream.datasets.readers.csv_rows import CsvRows
from rulecast_stream.datasets.readers.frames import record_batches, refuse_lookalikes, to_table
from rulecast_stream.datasets.readers.json_lines import read_dicts, read_json
from rulecast_stream.datasets.readers.parquet import read_identities, read_parquet
from rulecast_stream.datasets.scans.planning import FileSlice, list_row_groups, to_slices
from rulecast_stream.datasets.skipped import SkipLog
from rulecast_stream.datasets.times import TimeReader

STANDARD_INPUT = "-"

_MAX_FILES_FOR_DATE_ORDER = 50


@dataclass(frozen=True)
class SourceInfo:
    """What a source's files have in common."""

    name: str
    is_folder: bool = False
    is_stream: bool = False
    time_field: str | None = None
    local_path: Path | None = None


class BatchReader:
    """Reads for one pass. Bad input is recorded in `skipped`, and unreadable times in `times`."""

    def __init__(
        self, root: SourceInfo, projection: Projection, skipped: SkipLog, times: TimeReader
    ) -> None:
        self._root, self._skipped, self._times = root, skipped, times
        time_fields = filter(None, [root.time_field])
        self._projection = replace(
            projection, eager_fields=[*projection.eager_fields, *time_fields]
        )
        self._fields_to_read = None if projection.field_filters else self._projection.named_fields

    def read_part(self, part: Iterable[FileSlice]) -> Iterator[EventBatch]:
        """Raises `InvalidData` for a file that cannot be read, except within a folder."""
        for piece in part:
            try:
                yield from self._finish(self._read_slice(piece), _canonical_path(piece.file))
            except InvalidData as error:
                if self._root.local_path and not self._root.local_path.exists():
                    raise StorageError(
                        f"{self._root.local_path} does not exist on {socket.gethostname()}; "
                        "Spark's executors need the data on S3, or mounted at the same path"
                    ) from None
                if not self._root.is_folder:
                    raise
                self._skipped.add_file(piece.file.name, str(error))

    def read_standard_input(self) -> Iterator[EventBatch]:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
            rows = read_json(
                stream, self._root.name, self._projection.parsed_fields, {}, self._skipped
            )
            yield from self._finish(_number_rows(STANDARD_INPUT, rows))

    def read_table(self, table: Any) -> Iterator[EventBatch]:
        if isinstance(table, list | tuple):
            fields = self._projection.parsed_fields
            rows = read_dicts(table, self._root.name, fields, self._skipped)
            return self._finish(_number_rows("", rows))
        identities, keep = to_table(table, IDENTITY), None
        if is_archive(identities.column_names) and not all(
            r.is_increasing for r in find_offset_ranges(identities)
        ):
            keep = first_occurrences(identities)
        batches = _number_rows("", map(read_rows, record_batches(table, self._fields_to_read)))
        return self._finish(_drop_duplicates(batches, keep, 0))

    def _read_slice(self, piece: FileSlice) -> Iterator[EventBatch]:
        file = piece.file
        if piece.problem:
            raise InvalidData(piece.problem)
        if self._root.is_folder and file.is_pipe:
            raise InvalidData(f"{file.name}: not a regular file")
        if piece.rows is not None:
            keep = None
            if piece.may_have_duplicates:
                others = (read_identities(*each) for each in piece.overlaps)
                keep = first_occurrences(read_identities(file, piece.rows), others)
            yield from _drop_duplicates(
                self._read_parquet(file, piece.rows), keep, piece.rows.start
            )
            return
        with file.reading():
            yield from self._read_whole_file(file)

    def _read_parquet(self, file: DataFile, rows: range) -> Iterator[EventBatch]:
        partition = file.partition()
        for table, numbers, skipped_columns in read_parquet(file, rows, self._projection):
            table = table if is_archive(table.schema.names) else _with_partition(table, partition)
            yield EventBatch(read_rows(table), file.name, numbers, skipped_columns=skipped_columns)

    def _read_whole_file(self, file: DataFile) -> Iterator[EventBatch]:
        kind, partition, projection = file.format(), file.partition(), self._projection
        if kind == "json":
            with file.open() as stream:
                rows = read_json(
                    stream, file.name, projection.parsed_fields, partition, self._skipped
                )
                yield from _number_rows(file.name, rows)
            return
        with file.for_arrow() as local:
            if kind == "csv":
                yield from _number_rows(file.name, self._read_csv(local, partition))
            else:  # Parquet from a pipe, whose footer can be read only from the copy.
                for piece in to_slices(list_row_groups([local], None, ALL_TIME)):
                    yield from self._read_slice(piece)

    def _read_csv(self, file: DataFile, partition: dict[str, str]) -> Iterator[CsvRows]:
        if layout := find_layout(file):
            refuse_lookalikes(layout.names, self._projection.named_fields, file.name)
            self._remark_on_lookalikes(layout.names)
            for table in read_csv(file, layout, self._fields_to_read, self._skipped):
                yield CsvRows(_with_partition(table, partition), layout)

    def _finish(self, batches: Iterable[EventBatch], address: str = "") -> Iterator[EventBatch]:
        root, wanted = self._root, tuple(dict.fromkeys(self._projection.fields))
        for batch in batches:
            raise_if_cancelled()
            if isinstance(batch.content, TableRows):
                self._remark_on_lookalikes(batch.content.table.schema.names)
            batch = replace(
                batch,
                projected_fields=wanted,
                is_piped=root.is_stream,
                root=root.name,
                address=address,
            )
            if isinstance(batch.content, ArchiveRows):
                batch = batch.with_times(batch.content.times_ms())
            elif root.time_field is not None:
                batch = batch.with_times(batch.read_times(root.time_field, self._times))
            if len(batch := batch.within(self._projection.period)):
                yield from batch.split_to_fit()

    def _remark_on_lookalikes(self, names: Sequence[str]) -> None:
        """Where no field is asked for by name, as in training, none can be refused."""
        if self._projection.field_filters and (found := lookalikes(names)):
            self._skipped.add_remark(lookalike_remark(min(found.values())))


def infer_date_order(root: SourceInfo, slices: Sequence[FileSlice]) -> TimeReader:
    """A reader that has learned from the first files whether the day or the month comes first."""
    times = TimeReader()
    for piece in slices[:_MAX_FILES_FOR_DATE_ORDER] if root.time_field and len(slices) > 1 else ():
        with suppress(InvalidData):  # The scan reports it later.
            next(BatchReader(root, Projection(), SkipLog(), times).read_part([piece]), None)
        if not times.is_order_unknown:
            break
    return times.for_next_part()


def _canonical_path(file: DataFile) -> str:
    whole = DataFile(file.path).name
    return whole if file.is_remote else os.path.realpath(whole)


def _number_rows(name: str, parts: Iterable[Rows]) -> Iterator[EventBatch]:
    first = 0
    for rows in parts:
        yield EventBatch(rows, name, np.arange(first, first := first + len(rows)))


def _drop_duplicates(
    batches: Iterable[EventBatch], keep: Mask | None, first: int
) -> Iterator[EventBatch]:
    for batch in batches:
        yield batch if keep is None else batch.take(keep[batch.row_numbers - first].nonzero()[0])


def _with_partition(table: pa.RecordBatch, partition: dict[str, str]) -> pa.RecordBatch:
    for field, value in partition.items():
        if field not in table.schema.names:
            table = table.append_column(field, pa.repeat(value, table.num_rows))
    return table
