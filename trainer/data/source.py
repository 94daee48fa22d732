"""`Source`: any DATA argument, as a stream of batches."""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stream.errors import InvalidData
from stream.places import Place
from stream.rules.archive_format import IDENTITY, is_archive
from stream.rules.columns import Indexes, Mask
from stream.rules.tables.archive import ArchiveRows, read_rows
from stream.rules.tables.frames import record_batches, to_table
from stream.rules.tables.messages import MAX_BATCH_CELLS
from stream.s3.path import S3Path
from stream.settings import S3Settings
from trainer.data.batch import Batch, Rows
from trainer.data.delimited import read_csv
from trainer.data.files import DataFile, is_folder, list_files, locate
from trainer.data.json_lines import read_json
from trainer.data.parquet import open_parquet, read_parquet
from trainer.data.repeats import Repeats
from trainer.data.skipped import Skipped
from trainer.data.times import NO_TIME, TimeReader

STANDARD_INPUT = "-"

_HEAD_ROWS = 1000

# A file's name, some of its rows, and their numbers in it.
_Piece = tuple[str, Rows, Indexes]


class _Needs(NamedTuple):
    scanned: Sequence[str]  # Decoded from JSON at once.
    stored: Sequence[str] | None  # Read from tables; None for all.
    verbatim: Collection[str]


def open_data(
    data: Any,
    *,
    time_field: str | None = None,
    since_ms: int | None = None,
    until_ms: int | None = None,
    on_skip: Callable[[str], None] | None = None,
    s3: S3Settings | None = None,
) -> "Source":
    """Open a file, a folder, "-" for standard input, an Arrow table or a pandas or Polars frame.

    Rows that have a time are kept from `since_ms` up to, but not including, `until_ms`.
    `on_skip` is told of bad lines and files as they are met.
    """
    if isinstance(data, str | os.PathLike | S3Path) and data != STANDARD_INPUT:
        data = locate(data, s3)
    return Source(data, time_field, (since_ms, until_ms), on_skip)


class Source:
    def __init__(
        self,
        data: Any,
        time_field: str | None,
        window: tuple[int | None, int | None],
        on_skip: Callable[[str], None] | None = None,
    ) -> None:
        self._data = data
        self._window = window
        self._on_skip = on_skip
        self._head: Batch | None = None
        self._is_used_up = False
        self.time_field = time_field
        self.skipped, self.times = Skipped(), TimeReader()  # Of the latest pass.
        if isinstance(data, Place):
            self.name = DataFile(data).name
            self.is_stream = DataFile(data).is_pipe and not is_folder(data)
        else:
            self.is_stream = isinstance(data, str)
            self.name = "standard input" if self.is_stream else "the table"

    def batches(
        self,
        fields: Sequence[str] | None = None,
        *,
        also: Sequence[str] = (),
        soon: Sequence[str] = (),
        verbatim: Collection[str] = (),
    ) -> Iterator[Batch]:
        """Read the data once. Raises `InvalidData` for a file that cannot be read, unless it is
        one of a folder's: those go to `skipped`.

        `fields` become each batch's columns; None stands for all that occur in it. `also` are
        further fields that its events must hold, and `soon` those that will be read from every
        batch. In `verbatim` fields, a CSV's TRUE stays TRUE.
        """
        if self._is_used_up:
            raise InvalidData(f"{self.name} can be read only once; save it to a file")
        self._is_used_up = self.is_stream
        self.skipped, self.times = Skipped(self._on_skip), TimeReader()
        wanted = None if fields is None else tuple(dict.fromkeys(fields))
        scanned = tuple(dict.fromkeys([*(wanted or ()), *soon, *filter(None, [self.time_field])]))
        needs = _Needs(scanned, None if wanted is None else (*scanned, *also), verbatim)
        for file, rows, numbers in self._pieces(needs):
            batch = self._within_window(
                self._timed(Batch(rows, file, numbers, wanted, self.is_stream))
            )
            if len(batch):
                if self.is_stream and self._head is None:
                    self._head = replace(batch, wanted=None)
                yield from _bounded(batch)

    def head(self) -> Batch | None:
        """The first events, with all their fields. A pipe has them once its reading has begun."""
        if self._head is None and not self.is_stream:
            first = next(Source(self._data, None, self._window).batches(), None)
            self._head = first and first.take(range(min(len(first), _HEAD_ROWS)))
        return self._head

    def _pieces(self, needs: _Needs) -> Iterator[_Piece]:
        if isinstance(self._data, Place):
            in_folder = is_folder(self._data)
            files = list_files(self._data, *self._window)
            for _, neighbours in groupby(files, lambda file: file.path.parent):
                repeats = Repeats()
                for file in neighbours:
                    try:
                        with file.reading():
                            if in_folder and file.is_pipe:
                                raise InvalidData(f"{file.name}: not a regular file")
                            yield from self._file_pieces(file, needs, repeats)
                    except InvalidData as error:
                        if not in_folder:
                            raise
                        self.skipped.add_file(str(error))
        elif self.is_stream:
            with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
                rows = read_json(stream, self.name, needs.scanned, {}, self.skipped)
                yield from _numbered(STANDARD_INPUT, rows)
        else:
            identities = to_table(self._data, IDENTITY)
            is_ours = is_archive(identities.column_names)
            fresh = Repeats().first_seen(identities, lambda: identities) if is_ours else None
            tables = record_batches(self._data, needs.stored)
            yield from _numbered("", map(read_rows, tables), fresh)

    def _file_pieces(self, file: DataFile, needs: _Needs, repeats: Repeats) -> Iterator[_Piece]:
        kind, partition, fresh = file.format(), file.partition(), None
        if kind == "json":
            with file.open() as stream:
                rows = read_json(stream, file.name, needs.scanned, partition, self.skipped)
                yield from _numbered(file.name, rows)
            return

        def read_again() -> pa.Table:
            return _identities(open_parquet(file))

        with file.for_arrow() as local:
            if kind == "csv":
                tables = read_csv(local, needs.stored, needs.verbatim, self.skipped)
            else:
                parquet = open_parquet(local)
                if is_archive(parquet.schema_arrow.names):
                    partition, fresh = {}, repeats.first_seen(_identities(parquet), read_again)
                tables = read_parquet(parquet, needs.stored)
            tables = (_with_partition(table, partition) for table in tables)
            yield from _numbered(file.name, map(read_rows, tables), fresh)

    def _timed(self, batch: Batch) -> Batch:
        if isinstance(batch.content, ArchiveRows):
            return replace(batch, times_ms=batch.content.times_ms())
        if self.time_field is None:
            return batch
        return replace(batch, times_ms=batch.read_times(self.time_field, self.times))

    def _within_window(self, batch: Batch) -> Batch:
        since_ms, until_ms = self._window
        if self._window == (None, None) or (times_ms := batch.times_ms) is None:
            return batch
        inside = times_ms >= (since_ms or 0)
        if until_ms is not None:
            inside &= times_ms < until_ms
        return batch.take(np.flatnonzero(inside | (times_ms == NO_TIME)))


def _numbered(name: str, parts: Iterable[Rows], keep: Mask | None = None) -> Iterator[_Piece]:
    first = 0
    for rows in parts:
        numbers = np.arange(first, first + len(rows))
        first += len(rows)
        if keep is not None and not (kept := keep[numbers]).all():
            rows, numbers = rows.take(np.flatnonzero(kept)), numbers[kept]
        yield name, rows, numbers


def _bounded(batch: Batch) -> Iterator[Batch]:
    """Split a batch whose columns would be too large, as they are when keys hold ids."""
    cells = len(batch.fields) * len(batch)
    if cells <= MAX_BATCH_CELLS or len(batch) == 1:
        yield batch
        return
    pieces = min(len(batch), int((cells / MAX_BATCH_CELLS) ** 0.5) + 1)
    for rows in np.array_split(np.arange(len(batch)), pieces):
        yield from _bounded(batch.take(rows))


def _identities(parquet: pq.ParquetFile) -> pa.Table:
    return parquet.read(list(IDENTITY), use_threads=False)


def _with_partition(table: pa.RecordBatch, partition: dict[str, str]) -> pa.RecordBatch:
    for field, value in partition.items():
        if field not in table.schema.names:
            table = table.append_column(field, pa.repeat(value, table.num_rows))
    return table
