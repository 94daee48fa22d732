"""Reading some rows and columns of a Parquet file: anyone's, or our archive's."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rulecast_stream.archive import format as archive_format
from rulecast_stream.archive.column_names import fields_by_column
from rulecast_stream.archive.own_columns import IDENTITY_SCHEMA, identities, with_current_names
from rulecast_stream.columns.arrow.rows import PathFilter
from rulecast_stream.columns.columns import Indexes
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.datasets.files import DataFile, FileGone
from rulecast_stream.datasets.listing import find_moved
from rulecast_stream.datasets.packing import pack_by_size
from rulecast_stream.datasets.projection import Projection
from rulecast_stream.datasets.readers.frames import batch_rows, needed_columns, unnamed_index
from rulecast_stream.storage.s3.errors import KeysExpired

MAX_UNPACKED_BYTES = 2**30

_BUFFER_BYTES = 2**18  # For each column. Without a buffer, a whole row group is read at once.
_MIN_ROWS_FOR_DICTIONARY = 10_000


class ParquetChunk(NamedTuple):
    table: pa.RecordBatch
    row_numbers: Indexes  # In the file that was asked for.
    skipped_columns: tuple[str, ...]  # The fields whose columns the projection left out.


def open_parquet(file: DataFile, *, read_dictionaries: bool = False) -> pq.ParquetFile:
    source = pa.BufferReader(_decompress(file)) if file.is_compressed else file.open(native=True)
    # In nanoseconds, Spark's INT96 timestamps would wrap around outside the years 1677 to 2262.
    reader = partial(
        pq.ParquetFile,
        source,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        # On S3 each read is a request, so there a row group's columns are fetched concurrently.
        pre_buffer=file.is_remote,
        buffer_size=0 if file.is_remote else _BUFFER_BYTES,
    )
    parquet = reader()
    if read_dictionaries and (columns := _dictionary_columns(parquet.metadata)):
        parquet = reader(metadata=parquet.metadata, read_dictionary=columns)
    version = (parquet.metadata.metadata or {}).get(archive_format.FORMAT_KEY, b"0")
    if not version.isdigit() or int(version) > archive_format.FORMAT:
        raise InvalidData(
            f"{file.name}: written in archive format {version.decode(errors='replace')}, and this "
            f"release reads format {archive_format.FORMAT}; upgrade Rulecast"
        )
    return parquet


def _decompress(file: DataFile) -> bytearray:
    content = bytearray()
    with file.open() as stream:
        while block := stream.read(_BUFFER_BYTES):
            content += block
            if len(content) > MAX_UNPACKED_BYTES:
                limit = MAX_UNPACKED_BYTES >> 30
                raise InvalidData(f"{file.name}: unpacks to over {limit} GiB; unpack it first")
    return content


def row_groups(metadata: pq.FileMetaData) -> list[range]:
    """The row numbers of each row group."""
    sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
    edges = [0, *accumulate(sizes)]
    return list(map(range, edges, edges[1:]))


def read_parquet(file: DataFile, rows: range, projection: Projection) -> Iterator[ParquetChunk]:
    """Reading goes on from the same row if the file is replaced, or the keys for S3 expire.

    The rows that retention has removed meanwhile are left out.
    """
    current, first_row = file, rows.start
    unread: range | Indexes = rows
    while len(unread):
        stored = range(first_row, first_row + len(unread))
        try:
            with current.reading():
                for table, skipped_columns in _read_chunks(current, stored, projection):
                    numbers, unread = _to_array(unread[: len(table)]), unread[len(table) :]
                    first_row += len(table)
                    yield ParquetChunk(table, numbers, skipped_columns)
        except KeysExpired:
            if first_row == stored.start:
                raise
        except FileGone:
            if not len(unread):
                return
            moved = find_moved(file)
            if moved is None or moved.file.path == current.path:
                raise
            current, kept, unread = moved.file, moved.row_range.kept, _to_array(unread)
            first_row = moved.row_range.first_row + int(np.count_nonzero(kept[: unread[0]]))
            unread = unread[kept[unread]]
        else:
            if len(unread):
                raise InvalidData(f"{current.name}: has fewer rows than it had; it was rewritten")


def _to_array(rows: range | Indexes) -> Indexes:
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows


def read_identities(file: DataFile, rows: range) -> pa.Table:
    """The `IDENTITY` columns of an archive file's rows. They are null in rows that are lost.

    So an expired or damaged file does not take with it another that is compared with it.
    """
    batches, is_present = [], np.zeros(len(rows), np.bool_)
    with suppress(InvalidData):
        for chunk in read_parquet(file, rows, Projection()):
            batches.append(identities(chunk.table))
            is_present[chunk.row_numbers - rows.start] = True
    table = pa.Table.from_batches(batches, IDENTITY_SCHEMA)
    if is_present.all():
        return table
    return table.take(pa.array(is_present.cumsum() - 1, mask=~is_present))


def _read_chunks(
    file: DataFile, rows: range, projection: Projection
) -> Iterator[tuple[pa.RecordBatch, tuple[str, ...]]]:
    parquet = open_parquet(file, read_dictionaries=True)
    paths, skipped_columns = _project(parquet.schema_arrow, projection, file.name)
    groups = {
        index: group
        for index, group in enumerate(row_groups(parquet.metadata))
        if group.start < rows.stop and rows.start < group.stop
    }
    stored_bytes = sum(parquet.metadata.row_group(index).total_byte_size for index in groups)
    step = batch_rows(len(paths), stored_bytes / max(sum(map(len, groups.values())), 1))
    if not paths:
        for first in rows[::step]:
            yield pa.record_batch({"": pa.nulls(min(step, rows.stop - first))}), skipped_columns
        return
    for pack in pack_by_size(groups, lambda index: len(groups[index]), step):
        first, size = groups[pack[0]].start, sum(len(groups[index]) for index in pack)
        even_step = math.ceil(size / math.ceil(size / step))
        for table in parquet.iter_batches(even_step, pack, paths, use_threads=False):
            start, stop = max(rows.start - first, 0), min(rows.stop - first, table.num_rows)
            first += table.num_rows
            if start < stop:
                yield with_current_names(table.slice(start, stop - start)), skipped_columns
            if first >= rows.stop:
                return


def _project(
    schema: pa.Schema, projection: Projection, source: str
) -> tuple[Sequence[str], tuple[str, ...]]:
    named = PathFilter(projection.named_fields)
    needed = needed_columns(schema.names, projection.named_fields, source)
    if not projection.field_filters:
        members = (member for member in schema if member.name in needed)
        return [path for each in members for path in _leaf_paths(each, each.name, named)], ()
    fields = fields_by_column(schema.names)
    # Only a plain column is sure to hold no field but its own.
    skipped = [
        member.name
        for member in schema
        if member.name not in needed
        and not (pa.types.is_nested(member.type) or isinstance(member.type, pa.BaseExtensionType))
        and not any(any(map(accepts, fields[member.name])) for accepts in projection.field_filters)
    ]
    index = unnamed_index(schema)
    left_out = {*skipped, *index}
    paths = [name for name in schema.names if name not in left_out]
    return paths, tuple(fields[name][0] for name in skipped if name not in index)


def _dictionary_columns(metadata: pq.FileMetaData) -> list[int]:
    """The text columns so repetitive that they are quicker to read dictionary-encoded."""
    if metadata.num_rows < _MIN_ROWS_FOR_DICTIONARY:
        return []
    group, found = metadata.row_group(0), []
    for index in range(metadata.num_columns):
        column = metadata.schema.column(index)
        if column.logical_type.type == "STRING" and not column.max_repetition_level:
            chunk = group.column(index)
            if chunk.has_dictionary_page and chunk.total_uncompressed_size < 3 * chunk.num_values:
                found.append(index)
    return found


def _leaf_paths(member: pa.Field, path: str, wanted: PathFilter) -> Iterator[str]:
    """Of a struct, only the wanted ones."""
    if not pa.types.is_struct(member.type):
        yield path
        return
    for inner in member.type:
        if (inner_path := f"{path}.{inner.name}") in wanted:
            yield from _leaf_paths(inner, inner_path, wanted)
