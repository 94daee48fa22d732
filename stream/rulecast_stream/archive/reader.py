"""Reading archive rows as events, by merging the rest column into the typed columns."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.archive import format as archive_format
from rulecast_stream.archive import own_columns
from rulecast_stream.archive.column_names import column_name
from rulecast_stream.archive.format import IDENTITY, REST, TIME
from rulecast_stream.columns.arrow import arrays
from rulecast_stream.columns.arrow.rows import RecordRows, TableRows
from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.events import parse_event
from rulecast_stream.columns.field_discovery import find_fields, scanner_for
from rulecast_stream.columns.kernels.cells import MISSING, OTHER
from rulecast_stream.columns.values import Event
from rulecast_stream.core.errors import InvalidData, InvalidEvent
from rulecast_stream.rules.explain import Origin


class StoredFields(RecordRows):
    """The events in some or all of the archive's columns."""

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
            # A field under `a` in `REST` makes `a` present, but does not replace its value.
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
        messages = self._typed.messages()
        for row, text in zip(*self._rest, strict=True):
            messages[row] = own_columns.join_objects(messages[row], text)
        return messages

    @cached_property
    def _typed(self) -> TableRows:
        table = own_columns.field_columns(self.table)
        for index, field in enumerate(table.schema):
            if arrays.is_list(field.type) and not arrays.is_json(field.type.value_type):
                texts = table.column(index).cast(pa.large_list(pa.string()))
                table = table.set_column(index, field.name, texts.cast(pa.large_list(pa.json_())))
        return TableRows(table)

    @cached_property
    def _rest(self) -> tuple[Indexes, list[bytes]]:
        return own_columns.read_rest(self.table)


class ArchiveRows(StoredFields):
    """With the archive's own columns, each row also has a time and a source."""

    def times_ms(self) -> Indexes:
        return own_columns.read_times_ms(self.table, TIME)

    def in_topics(self, topics: Collection[str]) -> Mask:
        names = own_columns.read_topics(self.table)
        is_listed = pc.is_in(names, pa.array(list(topics), pa.string()))
        mask: Mask = is_listed.to_numpy(zero_copy_only=False)
        return mask

    def origins(self) -> list[Origin]:
        """The same origins as the live scorer's, so that an anomaly keeps its id."""
        identities = own_columns.identities(self.table).to_pydict()
        times_ms = self.times_ms().tolist()
        parts = zip(*(identities[name] for name in IDENTITY), times_ms, strict=True)
        return [Origin.from_message(*part) for part in parts]


def read_rows(table: pa.RecordBatch) -> TableRows | StoredFields:
    if archive_format.is_archive(table.schema.names):
        return ArchiveRows(own_columns.with_current_names(table))
    if not archive_format.is_excerpt(table.schema.names):
        return TableRows(table)
    if TIME in table.schema.names:  # As a field too, so that it can be the `time_field`.
        table = table.append_column(column_name(TIME), table[TIME])
    return StoredFields(table)


def _damaged_rest_error(error: InvalidEvent) -> InvalidData:
    return InvalidData(f"the archive's {REST} column is damaged: {error}")
