"""Turning a batch of events into archive rows: typed columns, and one for the rest."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from confluent_kafka import Message
from numpy.typing import NDArray

from rulecast_stream.archive import format as archive_format
from rulecast_stream.archive.column_names import column_name
from rulecast_stream.archive.schema import ArchiveSchema
from rulecast_stream.archive.writer.exact_values import ExactEvents
from rulecast_stream.archive.writer.field_choice import FieldChoice
from rulecast_stream.archive.writer.rest_column import rest_column
from rulecast_stream.archive.writer.typed_columns import TypedColumns
from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.masking import mask_columns
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.core.errors import InvalidEvent
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.messages import Position

_TIME = pa.timestamp("ms", "UTC")
RESERVED_TYPES = {
    archive_format.TOPIC: pa.string(),
    archive_format.PARTITION: pa.int32(),
    archive_format.OFFSET: pa.int64(),
    archive_format.KAFKA_TIME: _TIME,
    archive_format.TIME: _TIME,
    archive_format.REST: pa.json_(),
}


class RowBuilder:
    def __init__(
        self,
        schema: ArchiveSchema,
        secrets: Secrets,
        time_field: str | None,
        topics: Sequence[str] = (),
    ) -> None:
        """`topics`, if given, are all that events can come from."""
        self._has_one_topic = len(topics) == 1
        self._schema = schema
        self._secrets = secrets
        self._time_field = time_field
        self._fields = FieldChoice(schema, secrets)

    def convert(self, batch: MessageBatch) -> tuple[pa.Table, dict[int, InvalidEvent]]:
        """Returns the rows, without columns that would be empty, and the errors by row."""
        events, scan = (
            ExactEvents(batch.values),
            self._fields.scanner.scan(batch.values, batch.sizes),
        )
        unscanned = self._fields.unscanned(events, scan)
        if self._fields.update(events, scan, unscanned):
            scan = self._fields.scanner.scan(batch.values, batch.sizes)
        events.fill_missing_spans(scan)
        times_ms = self._times_ms(batch, scan.columns)
        mask_columns(scan.columns, self._secrets)
        arrays, stored = self._typed_columns(scan.columns)
        rest = rest_column(scan.columns, stored, unscanned, events, self._secrets)
        reserved_arrays = [
            *_source_columns(batch, self._has_one_topic),
            _array(times_ms, _TIME),
            rest,
        ]
        table = pa.table(dict(zip(RESERVED_TYPES, reserved_arrays, strict=True)) | arrays)
        return table.filter(scan.readable) if scan.rejected else table, scan.rejected

    def _times_ms(self, batch: MessageBatch, columns: Columns) -> Indexes:
        if self._time_field and self._time_field not in columns.slots:
            columns = Scanner([self._time_field]).scan(batch.values).columns
        return batch.times_ms(columns, self._time_field)

    def _typed_columns(self, columns: Columns) -> tuple[dict[str, pa.Array], Mask]:
        """Each field's column, and the cells that the rest column need not hold."""
        typed = TypedColumns(columns)
        slots_by_type = defaultdict(list)
        for slot in np.flatnonzero(columns.kinds.max(axis=1, initial=0)).tolist():
            field = columns.fields[slot]
            if self._secrets.is_dropped(field):
                typed.stored[slot] = True
            elif type_name := self._schema.columns.get(field):
                slots_by_type[type_name].append(slot)
        arrays = {
            column_name(columns.fields[slot]): array
            for type_name, slots in slots_by_type.items()
            for slot, array in zip(slots, typed.arrays(type_name, np.array(slots)), strict=True)
        }
        return arrays, typed.stored


def _source_columns(batch: MessageBatch, has_one_topic: bool) -> list[pa.Array]:
    rows = len(batch)
    if has_one_topic and rows:
        topics = pa.repeat(batch.messages[0].topic(), rows)
    else:
        topics = pa.array(batch.topics, pa.string())
    if batch.is_consecutive:  # As most of a backlog is. Asking each message costs more.
        first = Position.from_message(batch.messages[0])
        partitions = np.full(rows, first.partition, np.int32)
        offsets = first.offset + np.arange(rows, dtype=np.int64)
    else:
        partitions = np.fromiter(map(Message.partition, batch.messages), np.int32, rows)
        offsets = np.fromiter(map(Message.offset, batch.messages), np.int64, rows)
    return [
        topics,
        _array(partitions, pa.int32()),
        _array(offsets, pa.int64()),
        _array(batch.kafka_times_ms, _TIME),
    ]


def _array(values: NDArray[np.integer], kind: pa.DataType) -> pa.Array:
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
