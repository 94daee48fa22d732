"""Inferring the columns of DATA as a SQL engine sees them, for `rulecast export --to sql`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from rulecast_stream.archive.column_names import column_name, fields_by_column
from rulecast_stream.archive.format import (
    RESERVED,
    REST,
    TIME,
    TOPIC,
    is_archive,
    is_excerpt,
    stored_name,
)
from rulecast_stream.archive.reader import ArchiveRows
from rulecast_stream.columns.arrow import arrays
from rulecast_stream.columns.arrow.rows import PathFilter
from rulecast_stream.columns.kernels.cells import MISSING, OTHER
from rulecast_stream.columns.values import MAX_FIELD_CHARS
from rulecast_stream.config.settings import S3Settings
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.text import shorten
from rulecast_stream.datasets.files import DataFile
from rulecast_stream.datasets.listing import list_files, locate
from rulecast_stream.datasets.projection import Projection
from rulecast_stream.datasets.readers.csv_layout import find_layout
from rulecast_stream.datasets.readers.frames import refuse_lookalikes
from rulecast_stream.datasets.readers.parquet import open_parquet, read_parquet
from rulecast_stream.datasets.source import open_data
from rulecast_stream.export.sql.readers import field_error
from rulecast_stream.export.sql.schema import MIXED, UNSUPPORTED, Column, TableSchema
from rulecast_stream.rules.document import PRESENCES, Document

_KINDS = {
    "integer": pa.types.is_integer,
    "float": pa.types.is_float64,
    "float32": pa.types.is_floating,
    "decimal": pa.types.is_decimal,
    "boolean": pa.types.is_boolean,
    "null": pa.types.is_null,
    "date": pa.types.is_date,
    "time": pa.types.is_time,
    "zoned timestamp": lambda kind: pa.types.is_timestamp(kind) and kind.tz,
    "timestamp": pa.types.is_timestamp,
    "string": lambda kind: kind in (pa.string(), pa.large_string(), pa.string_view()),
    "binary": lambda kind: "binary" in str(kind) and not pa.types.is_nested(kind),
    "uuid": lambda kind: isinstance(kind, pa.UuidType),
    "json": arrays.is_json,
    "list": lambda kind: arrays.is_list(kind) and not pa.types.is_map(kind),
}
_JSON_KINDS = {bool: "boolean", int: "float", float: "float", str: "string", list: "list"}


def infer_schema(
    data: str, document: Document, time_field: str | None = None, s3: S3Settings | None = None
) -> TableSchema:
    """Raises `InvalidData` where SQL over these files could not give the scorer's verdicts."""
    fields = [*document.fields, *filter(None, [time_field])]
    table, wanted = TableSchema(), PathFilter(fields)
    source = open_data(data, s3=s3)
    if source.is_stream:
        raise InvalidData("--schema needs a file or a folder")
    archive_flags = set()
    for file in list_files(locate(data, s3), None, None):
        with file.reading():
            columns = _file_columns(file, fields, wanted)
            table.is_json |= file.format() == "json"
            archive_flags.add(is_archive_file := is_archive(columns))
            if is_archive_file:
                _refuse_fields_in_rest(file, document)
        if is_archive_file:
            for name in (TIME, TOPIC):
                table.archive_names.setdefault(name, set()).add(stored_name(name, columns))
            columns = _archived_fields(columns, table.root, wanted)
        else:
            if file.format() != "json":
                _refuse_archived_names(file, list(columns), fields)
            columns = {key: Column("label") for key in file.partition()} | columns
        _merge(table.root, Column("struct", columns))
    if not archive_flags:
        raise InvalidData(f"{source.name} holds no data files")
    if len(archive_flags) > 1:
        raise InvalidData(f"{source.name} mixes Rulecast's archive with other files")
    return table


def _refuse_archived_names(file: DataFile, names: list[str], fields: Sequence[str]) -> None:
    """SQL would take such a field for missing."""
    if is_excerpt(names) and (REST in names or any(column_name(f) != f for f in fields)):
        raise InvalidData(f"{file.name} has only some of the archive's own columns; keep them all")
    refuse_lookalikes(names, fields, file.name)


def _archived_fields(
    columns: dict[str, Column], known: Column, wanted: PathFilter
) -> dict[str, Column]:
    """The columns that hold fields, each marked with its own."""
    held = {}
    for name, (field, *_) in fields_by_column(columns).items():
        if name in RESERVED:  # Format 1 let a field have it.
            is_shared = field in wanted
        else:
            held[name] = columns[name]
            other = known.members.setdefault(name, Column("null", holds=field)).holds or name
            is_shared = other != field and (other in wanted or field in wanted)
        if is_shared:
            cause = f"column {shorten(name)} has another meaning in each format of the archive"
            raise field_error(field, f"{cause}; run 'rulecast archive rewrite'")
    return held


def _file_columns(file: DataFile, fields: Sequence[str], wanted: PathFilter) -> dict[str, Column]:
    kind = file.format()
    if kind == "csv":
        return _csv_columns(file, fields)
    if kind == "parquet":
        return _from_arrow(pa.struct(open_parquet(file).schema_arrow)).members
    root = Column("struct")
    for batch in open_data(file.path).batches(fields):
        for event in batch.events(np.arange(len(batch))):
            _add_members(root, event, "", wanted)
    return root.members


def _csv_columns(file: DataFile, fields: Sequence[str]) -> dict[str, Column]:
    layout = find_layout(file)
    if layout is None:
        return {}
    if layout.delimiter == ";" or layout.is_padded:
        raise InvalidData(
            f"{file.name}: a SQL engine would not read its decimal commas or padding as Rulecast "
            "does; save it as Parquet or as plain comma-separated text"
        )
    source = open_data(file.path)
    for _ in source.batches(fields):  # A totals row is known only at the end.
        pass
    # With its header on line 1, the layout's remarks are not about skipped rows.
    harmless = len(layout.remarks) if layout.header_lines == 1 else 0
    if remarks := source.skipped.remarks[harmless:]:
        raise InvalidData(
            f"{remarks[0]}, but a SQL engine would judge it; leave only the header and the events"
        )
    # The CSV reader, like the engines, may match a field to a column in another letter case.
    renamed = {layout.column_name(field): field for field in fields}
    names = (name if name in fields else renamed.get(name, name) for name in layout.names)
    return {name: Column("cell") for name in names}


def _from_arrow(kind: pa.DataType) -> Column:
    if pa.types.is_dictionary(kind):
        return _from_arrow(kind.value_type)
    if pa.types.is_struct(kind):
        return Column("struct", {member.name: _from_arrow(member.type) for member in kind})
    if pa.types.is_map(kind) and _from_arrow(kind.key_type).kind == "string":
        return Column("map", item=_from_arrow(kind.item_type))
    return Column(next((name for name, matches in _KINDS.items() if matches(kind)), UNSUPPORTED))


def _add_members(struct: Column, members: dict[str, Any], prefix: str, wanted: PathFilter) -> None:
    """Merge a JSON object's types into `struct`. A member that no rule reads gets only a name."""
    for key, value in members.items():
        column = struct.members.get(key) or struct.members.setdefault(key, Column("null"))
        if value is None or prefix + key not in wanted:
            continue
        _merge(column, Column(_JSON_KINDS.get(type(value), "struct")))
        if isinstance(value, dict):
            if len(prefix) > MAX_FIELD_CHARS:
                column.kind = UNSUPPORTED
            else:
                _add_members(column, value, f"{prefix}{key}.", wanted)


def _merge(known: Column, found: Column) -> None:
    if known.kind == "null":
        known.kind, known.item = found.kind, found.item
    elif found.kind not in ("null", known.kind):
        known.kind = MIXED
    elif known.item and found.item:
        _merge(known.item, found.item)
    for key, member in found.members.items():
        _merge(known.members.setdefault(key, Column("null")), member)


def _refuse_fields_in_rest(file: DataFile, document: Document) -> None:
    fields = document.fields
    tested_for_presence = {each.field for each in document.conditions if each.operator in PRESENCES}
    every_row = range(open_parquet(file).metadata.num_rows)
    for chunk in read_parquet(file, every_row, Projection()):  # The archive's own columns alone.
        batch = chunk.table
        if batch[REST].null_count == len(batch):
            continue
        rows = ArchiveRows(batch)
        kinds = rows.columns(fields).kinds
        if document.topics:
            kinds = kinds[:, rows.in_topics(document.topics)]
        for field, found in zip(fields, kinds, strict=True):
            # An object has no number, length or text, so it matters only to a test of presence.
            if ((found != MISSING) & ((found != OTHER) | (field in tested_for_presence))).any():
                raise field_error(field, f"some of its values are in {REST}, in {file.name}")
