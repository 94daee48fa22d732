"""Reading the archive's own columns, whatever names and types they were stored with.

The names are those of either format. The types may be any that another tool has given them.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.archive.column_names import column_name, field_name
from rulecast_stream.archive.format import (
    FORMAT_1_NAMES,
    IDENTITY,
    KAFKA_TIME,
    OFFSET,
    PARTITION,
    RESERVED,
    REST,
    TIME,
    TOPIC,
    has_current_columns,
    has_format_1_columns,
)
from rulecast_stream.columns.arrow import arrays
from rulecast_stream.columns.arrow.rows import TableRows
from rulecast_stream.columns.columns import Indexes
from rulecast_stream.columns.times import read_times, timestamp_times
from rulecast_stream.core.errors import InvalidData

IDENTITY_SCHEMA = pa.schema({TOPIC: pa.string()} | dict.fromkeys(IDENTITY[1:], pa.int64()))

_CURRENT_NAMES = {old: name for name, old in FORMAT_1_NAMES.items()}


def with_current_names(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Rows of format 1, or of both formats, as format 2 has them. Other rows are unchanged."""
    names = rows.schema.names
    if not has_format_1_columns(names):
        return rows
    if has_current_columns(names) and rows[FORMAT_1_NAMES[OFFSET]].null_count:
        return _join_formats(rows)
    return rows.rename_columns([_CURRENT_NAMES.get(name) or column_name(name) for name in names])


def field_columns(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Rows of format 2 less the archive's own columns, with each column named by its field."""
    fields = rows.select([at for at, name in enumerate(rows.schema.names) if name not in RESERVED])
    return fields.rename_columns(list(map(field_name, fields.schema.names)))


def stored_fields(schema: pa.Schema) -> dict[str, pa.DataType]:
    """The type of each field that has a column in one archive file, of either format."""
    no_rows = pa.record_batch([pa.nulls(0, each.type) for each in schema], schema=schema)
    return {each.name: each.type for each in field_columns(with_current_names(no_rows)).schema}


def join_objects(first: bytes, second: bytes) -> bytes:
    """Two JSON objects as one. They are joined as text, which keeps every digit of a number."""
    return b"{%b}" % b",".join(filter(None, (first[1:-1], second.strip()[1:-1])))


def read_rest(rows: pa.RecordBatch) -> tuple[Indexes, list[bytes]]:
    """The rows that have a `REST`, and its text in each."""
    if REST not in rows.schema.names or rows[REST].null_count == len(rows):
        return np.empty(0, np.int64), []
    rest = _texts(rows[REST])
    texts = rest.drop_null().cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    return np.flatnonzero(arrays.valid(rest)), texts.tolist()


def read_topics(rows: pa.RecordBatch) -> pa.Array:
    return _texts(rows[TOPIC]).cast(pa.string())


def read_integers(rows: pa.RecordBatch, name: str) -> Indexes:
    """A missing value is -1."""
    try:
        numbers: Indexes = arrays.unwrap(rows[name]).cast(pa.int64()).fill_null(-1).to_numpy()
    except pa.ArrowException:
        raise InvalidData(f"the archive's {name} column holds more than whole numbers") from None
    return numbers


def read_times_ms(rows: pa.RecordBatch, name: str) -> Indexes:
    """A time with no zone is in UTC. Rows with no `KAFKA_TIME` column give their `TIME` for it."""
    name = name if name in rows.schema.names else TIME
    if pa.types.is_timestamp((times := arrays.unwrap(rows[name])).type):
        return timestamp_times(times)
    return read_times(TableRows(rows.select([name])).columns([name]), name)


def identities(rows: pa.RecordBatch) -> pa.RecordBatch:
    """The `IDENTITY` columns in fixed types, and with no nulls, which a join never matches."""
    numbers = [read_integers(rows, name) for name in (PARTITION, OFFSET)]
    columns = [read_topics(rows).fill_null(""), *numbers, read_times_ms(rows, KAFKA_TIME)]
    return pa.record_batch(columns, IDENTITY_SCHEMA)


def _join_formats(rows: pa.RecordBatch) -> pa.RecordBatch:
    """A frame read from files of both formats has both sets of columns. Each row fills one.

    A field that the formats name differently ends up with two columns of one name, which
    `TableRows` reads as one.
    """
    old, current = _only(rows, list(_CURRENT_NAMES)), _only(rows, list(FORMAT_1_NAMES))
    is_old, numbers = arrays.valid(old[FORMAT_1_NAMES[OFFSET]]), np.arange(len(rows))
    old_columns, current_columns = map(_in_fixed_types, (with_current_names(old), current))
    columns = [(n, pc.if_else(is_old, old_columns[n], current_columns[n])) for n in old_columns]
    old_rows, current_rows = pa.array(numbers, mask=~is_old), pa.array(numbers, mask=is_old)
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if column_name(name) == name:
            columns.append((name, column))
        elif name not in RESERVED:  # `a__b` is that field in format 1, and `a.b` in format 2.
            columns += [
                (column_name(name), column.take(old_rows)),
                (name, column.take(current_rows)),
            ]
    return pa.record_batch([column for _, column in columns], [name for name, _ in columns])


def _in_fixed_types(rows: pa.RecordBatch) -> dict[str, pa.Array]:
    times = {
        name: pa.array(read_times_ms(rows, name), pa.timestamp("ms", "UTC"))
        for name in (KAFKA_TIME, TIME)
    }
    numbers = {name: pa.array(read_integers(rows, name)) for name in (PARTITION, OFFSET)}
    return {TOPIC: read_topics(rows), **numbers, **times, REST: _texts(rows[REST]).cast("string")}


def _only(rows: pa.RecordBatch, names: Sequence[str]) -> pa.RecordBatch:
    return rows.select([name for name in rows.schema.names if name in names])


def _texts(column: pa.Array) -> pa.Array:
    if column.null_count == len(column):  # Its type may then be any.
        return pa.nulls(len(column), pa.string())
    return arrays.unwrap(column.storage if arrays.is_json(column.type) else column)
