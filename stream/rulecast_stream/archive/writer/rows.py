"""Turning a batch of events into archive rows: typed columns, and `_rest` for what is left."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import filterfalse

import numpy as np
import pyarrow as pa
from confluent_kafka import Message
from numpy.typing import NDArray

from rulecast_stream.archive import format as reserved
from rulecast_stream.archive.schema import ArchiveSchema
from rulecast_stream.archive.writer.exact_values import ExactEvents
from rulecast_stream.archive.writer.rest_column import rest_column
from rulecast_stream.archive.writer.typed_columns import TypedColumns
from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.kernels.cells import OTHER
from rulecast_stream.columns.scanner import Scanner, ScanResult
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.values import MAX_FIELD_CHARS
from rulecast_stream.core.errors import InvalidEvent
from rulecast_stream.kafka.batch import MessageBatch

log = logging.getLogger(__name__)

_TIME = pa.timestamp("ms", "UTC")
OWN_COLUMNS = {
    reserved.TOPIC: pa.string(),
    reserved.PARTITION: pa.int32(),
    reserved.OFFSET: pa.int64(),
    reserved.KAFKA_TIME: _TIME,
    reserved.TIME: _TIME,
    reserved.REST: pa.json_(),
}

_MAX_SECRETS_NAMED = _MAX_COLUMNLESS = 200


class RowBuilder:
    def __init__(
        self,
        layout: ArchiveSchema,
        secrets: Secrets,
        time_field: str | None,
        topics: Sequence[str] = (),
    ) -> None:
        """`topics`, if given, are all that events can come from."""
        self._has_one_topic = len(topics) == 1
        self._layout = layout
        self._secrets = secrets
        self._is_short_secret = lru_cache(maxsize=20_000)(secrets.__contains__)
        self._time_field = time_field
        # These are scanned too, or each event that has one would look unfamiliar.
        self._secrets_seen: dict[str, None] = {}
        self._columnless: dict[str, None] = {}
        self._scanner = Scanner(self._fields())

    def convert(self, batch: MessageBatch) -> tuple[pa.Table, dict[int, InvalidEvent]]:
        """Give the rows, without columns that would be empty, and the unreadable events."""
        events, scan = ExactEvents(batch.values), self._scanner.scan(batch.values, batch.sizes)
        if self._learn_fields(events, self._unfamiliar(scan)):
            self._scanner = Scanner(self._fields())
            scan = self._scanner.scan(batch.values)
        events.give_spans(scan, self._secrets)
        arrays, held = self._typed_columns(scan.columns)
        rest = rest_column(
            scan.columns, held, self._unfamiliar(scan), events, self._secrets, self._is_secret
        )
        own = [
            *_sources(batch, self._has_one_topic),
            _array(self._times_ms(batch, scan.columns), _TIME),
            rest,
        ]
        table = pa.table(dict(zip(OWN_COLUMNS, own, strict=True)) | arrays)
        return table.filter(scan.readable) if scan.rejected else table, scan.rejected

    def _fields(self) -> list[str]:
        return [*self._layout.columns, *self._secrets_seen, *self._columnless]

    def _is_secret(self, field: str) -> bool:
        return (
            field in self._secrets if len(field) > MAX_FIELD_CHARS else self._is_short_secret(field)
        )

    def _unfamiliar(self, scan: ScanResult) -> Mask:
        """The rows that may have fields besides the scanned ones, or within one of them."""
        kinds, unfamiliar = scan.columns.kinds, ~scan.complete
        for slot in np.flatnonzero(kinds.max(axis=1, initial=0) == OTHER).tolist():
            if not self._is_secret(scan.columns.fields[slot]):
                unfamiliar |= kinds[slot] == OTHER
        return unfamiliar & scan.readable

    def _times_ms(self, batch: MessageBatch, columns: Columns) -> Indexes:
        if self._time_field and self._time_field not in columns.slots:
            columns = Scanner([self._time_field]).scan(batch.values).columns
        return batch.times_ms(columns, self._time_field)

    def _learn_fields(self, events: ExactEvents, unfamiliar: Mask) -> bool:
        """Say whether there are more fields to scan."""
        if not unfamiliar.any():
            return False
        known, candidates = set(self._scanner.fields), []
        for row in np.flatnonzero(unfamiliar).tolist():
            event = events.flat(row)
            for field in filterfalse(known.__contains__, event):
                if len(field) > MAX_FIELD_CHARS:
                    continue
                if self._is_secret(field):
                    self._name_secret(field)
                elif self._layout.could_add(field):
                    candidates.append((field, event[field]))
                elif field and len(self._columnless) < _MAX_COLUMNLESS:
                    self._columnless[field] = None
        self._layout.add(candidates)
        return not known.issuperset(self._fields())

    def _name_secret(self, field: str) -> None:
        field = self._secrets.root_of(field)
        if field not in self._secrets_seen and len(self._secrets_seen) < _MAX_SECRETS_NAMED:
            self._secrets_seen[field] = None
            log.info("Field %s is secret, and is left out of the archive", field)

    def _typed_columns(self, columns: Columns) -> tuple[dict[str, pa.Array], Mask]:
        """Each field's column, and the cells that `_rest` need not hold."""
        typed = TypedColumns(columns, self._secrets)
        slots_by_type = defaultdict(list)
        for slot in np.flatnonzero(columns.kinds.max(axis=1, initial=0)).tolist():
            field = columns.fields[slot]
            if self._is_secret(field):
                typed.held[slot] = True
            elif type_name := self._layout.columns.get(field):
                slots_by_type[type_name].append(slot)
        arrays = {
            columns.fields[slot]: array
            for type_name, slots in slots_by_type.items()
            for slot, array in zip(slots, typed.arrays(type_name, np.array(slots)), strict=True)
        }
        return arrays, typed.held


def _sources(batch: MessageBatch, has_one_topic: bool) -> list[pa.Array]:
    rows = len(batch)
    if has_one_topic and rows:
        topics = pa.repeat(batch.messages[0].topic(), rows)
    else:
        topics = pa.array(batch.topics, pa.string())
    return [
        topics,
        _array(np.fromiter(map(Message.partition, batch.messages), np.int32, rows), pa.int32()),
        _array(np.fromiter(map(Message.offset, batch.messages), np.int64, rows), pa.int64()),
        _array(batch.kafka_times_ms, _TIME),
    ]


def _array(values: NDArray[np.integer], kind: pa.DataType) -> pa.Array:
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
