"""Stored rows as today's archiver would have written them, by sending them through it again."""

from collections.abc import Iterator

import orjson
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import Message

from rulecast_stream.archive.column_names import column_name
from rulecast_stream.archive.format import FORMAT, FORMAT_KEY, KAFKA_TIME, REST
from rulecast_stream.archive.own_columns import (
    field_columns,
    join_objects,
    read_rest,
    stored_fields,
    with_current_names,
)
from rulecast_stream.archive.schema import TYPES, ArchiveSchema, deserves_column, with_schema
from rulecast_stream.archive.writer.rows import RESERVED_TYPES, RowBuilder
from rulecast_stream.columns.arrow.rows import TableRows
from rulecast_stream.columns.json_text import load_exactly
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.kafka.batch import BATCH_EVENTS, MessageBatch

_MAX_NAMED_FIELDS = 1000


def keeps_column(field: str, secrets: Secrets) -> bool:
    """False for a column that is now left out, or whose name is itself a secret."""
    return not secrets.is_dropped(field) and secrets.mask(field) == field


class RowConverter:
    """Converts one file's rows. No column is added or changes its type, so files still agree."""

    def __init__(self, stored: pa.Schema, secrets: Secrets) -> None:
        columns = {
            field: name
            for field, stored_kind in stored_fields(stored).items()
            for name, kind in TYPES.items()
            if stored_kind == kind and deserves_column(field) and keeps_column(field, secrets)
        }
        types = RESERVED_TYPES | {column_name(f): TYPES[name] for f, name in columns.items()}
        self.schema = pa.schema(types, {FORMAT_KEY: str(FORMAT)})
        # The fields that had a value dropped, masked or hashed, in names that are safe to show.
        self.secret_fields: dict[str, None] = {}
        self._secrets = secrets
        self._row_builder = RowBuilder(ArchiveSchema.fixed(columns), secrets, None)

    def convert(self, stored: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Raises `InvalidData` for a row that is no valid event."""
        stored = with_current_names(stored)
        if KAFKA_TIME not in stored.schema.names:
            raise InvalidData(f"it has no {KAFKA_TIME} column")
        for first in range(0, len(stored), BATCH_EVENTS[-1]):
            rows = stored.slice(first, BATCH_EVENTS[-1])
            events = _events_as_json(rows)
            converted = self._to_rows(events, rows)
            if not converted.equals(rows):
                self._record_secrets(events, _events_as_json(converted))
            yield converted

    def add_secret_field(self, field: str) -> None:
        if len(self.secret_fields) < _MAX_NAMED_FIELDS:
            self.secret_fields[self._secrets.redact(self._secrets.root_of(field))] = None

    def _to_rows(self, events: list[bytes], stored: pa.RecordBatch) -> pa.RecordBatch:
        placeholder = Message(topic="", partition=0, offset=0, timestamp=(1, 0))
        table, rejected = self._row_builder.convert(
            MessageBatch([placeholder] * len(events), events)
        )
        for error in rejected.values():
            raise InvalidData(f"one of its rows is no valid event ({error.cause})")
        rows = pa.concat_batches(table.to_batches())
        for index, (name, kind) in enumerate(RESERVED_TYPES.items()):
            if name != REST:
                rows = rows.set_column(index, name, stored[name].cast(kind))
        return with_schema(rows, self.schema)

    def _record_secrets(self, before: list[bytes], after: list[bytes]) -> None:
        changed: dict[str, None] = {}
        for old_text, new_text in zip(before, after, strict=True):
            if old_text != new_text:
                old, new = load_exactly(old_text), load_exactly(new_text)
                changed |= {field: None for field in old if old[field] != new.get(field)}
        for field in changed:
            self.add_secret_field(field)


def _events_as_json(rows: pa.RecordBatch) -> list[bytes]:
    """Arrays and `REST` are copied as text, which keeps every digit of their numbers."""
    fields = field_columns(rows)
    lists = [field.name for field in fields.schema if field.type == TYPES["array"]]
    events = TableRows(fields.drop_columns(lists)).events()
    for name in lists:
        items = pc.binary_join(fields[name].cast(pa.list_(pa.string())), ",").to_pylist()
        for event, text in zip(events, items, strict=True):
            if text is not None:
                event[name] = orjson.Fragment(f"[{text}]")
    texts = list(map(orjson.dumps, events))
    for row, rest in zip(*read_rest(rows), strict=True):
        texts[row] = join_objects(texts[row], rest)
    return texts
