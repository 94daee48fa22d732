"""Reading archive rows as events, by merging `_rest` into the typed columns."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.archive import format as archive_format
from rulecast_stream.archive.format import (
    KAFKA_TIME,
    OFFSET,
    PARTITION,
    RESERVED,
    REST,
    TIME,
    TOPIC,
)
from rulecast_stream.columns.arrow import arrays
from rulecast_stream.columns.arrow.rows import RecordRows, TableRows
from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.events import parse_event
from rulecast_stream.columns.field_discovery import find_fields, scanner_for
from rulecast_stream.columns.kernels.cells import MISSING, OTHER
from rulecast_stream.columns.times import timestamp_times
from rulecast_stream.columns.values import Event
from rulecast_stream.core.errors import InvalidData, InvalidEvent
from rulecast_stream.rules.explain import Origin


class ArchiveRows(RecordRows):
    def fields(self) -> list[str]:
        typed = self._typed.table
        used = [index for index, array in enumerate(typed) if array.null_count < len(array)]
        try:
            rest_fields = find_fields(self._rest[1])
        except InvalidEvent as error:
            raise _damaged_rest_error(error) from None
        return list(dict.fromkeys(TableRows(typed.select(used)).fields() + rest_fields))

    def columns(self, fields: Sequence[str]) -> Columns:
        columns = self._typed.columns(fields)
        rows, texts = self._rest
        if texts:
            scan = scanner_for(tuple(fields)).scan(texts)
            for error in scan.rejected.values():
                raise _damaged_rest_error(error)
            rest = scan.columns
            # A field under `a` in `_rest` makes `a` present, but does not replace its value.
            overrides = (rest.kinds != OTHER) | (columns.kinds[:, rows] == MISSING)
            source = np.nonzero((rest.kinds != MISSING) & overrides)
            target = source[0], rows[source[1]]
            columns.kinds[target], columns.numbers[target] = (
                rest.kinds[source],
                rest.numbers[source],
            )
            columns.spans[target] = rest.spans[source] + np.uint32(columns.add_text(rest.text))
        return columns

    def events(self, fields: Sequence[str] | None = None) -> list[Event]:
        events = self._typed.events(fields)
        for row, text in zip(*self._rest, strict=True):
            events[row] |= parse_event(text)
        return events

    def messages(self) -> list[bytes]:
        """`_rest` is spliced in as text, which keeps every digit of its numbers."""
        messages = self._typed.messages()
        for row, text in zip(*self._rest, strict=True):
            members = messages[row][1:-1], text.strip()[1:-1]
            messages[row] = b"{%b}" % b",".join(filter(None, members))
        return messages

    def times_ms(self) -> Indexes:
        return timestamp_times(self.table[TIME])

    def in_topics(self, topics: Collection[str]) -> Mask:
        names = arrays.unwrap(self.table[TOPIC]).cast(pa.string())
        is_listed = pc.is_in(names, pa.array(list(topics), pa.string()))
        mask: Mask = is_listed.to_numpy(zero_copy_only=False)
        return mask

    def origins(self) -> list[Origin]:
        """The same origins as the live scorer's, so that an anomaly keeps its id."""
        table = self.table
        source_columns = (table[name].to_pylist() for name in (TOPIC, PARTITION, OFFSET))
        kafka_times = timestamp_times(
            table[KAFKA_TIME if KAFKA_TIME in table.schema.names else TIME]
        )
        parts = zip(*source_columns, kafka_times.tolist(), self.times_ms().tolist(), strict=True)
        return [Origin.from_message(*part) for part in parts]

    @cached_property
    def _typed(self) -> TableRows:
        table = self.table
        table = table.select([name for name in table.schema.names if name not in RESERVED])
        for index, field in enumerate(table.schema):
            if arrays.is_list(field.type) and not arrays.is_json(field.type.value_type):
                texts = table.column(index).cast(pa.large_list(pa.string()))
                table = table.set_column(index, field.name, texts.cast(pa.large_list(pa.json_())))
        return TableRows(table)

    @cached_property
    def _rest(self) -> tuple[Indexes, list[bytes]]:
        rest = self.table[REST]
        if rest.null_count == len(rest):
            return np.empty(0, np.int64), []
        rest = arrays.unwrap(rest.storage if arrays.is_json(rest.type) else rest)
        texts = rest.drop_null().cast(pa.large_binary()).to_numpy(zero_copy_only=False)
        return np.flatnonzero(arrays.valid(rest)), texts.tolist()


def read_rows(table: pa.RecordBatch) -> TableRows | ArchiveRows:
    return ArchiveRows(table) if archive_format.is_archive(table.schema.names) else TableRows(table)


def _damaged_rest_error(error: InvalidEvent) -> InvalidData:
    return InvalidData(f"the archive's {REST} column is damaged: {error}")
