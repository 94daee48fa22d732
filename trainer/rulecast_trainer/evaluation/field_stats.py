"""Statistics on the rules' fields, gathered while scoring. `SchemaCheck` reports on them."""

from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Columns, Mask
from rulecast_stream.columns.formatted_numbers import formatted_numbers, spreadsheet_numbers
from rulecast_stream.columns.kernels.cells import STRING
from rulecast_stream.columns.times import NO_TIME
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.files import DataFile
from rulecast_stream.rules.document import Document
from rulecast_trainer.evaluation.lookalikes import Lookalikes

# Finding lookalikes is slow, so past this many events the checks back off exponentially.
_ALWAYS_CHECKED_EVENTS = 20_000
_TEXTS_PER_CHECK = 2000


class FieldStats:
    def __init__(self, document: Document) -> None:
        self.events = self.in_scope = 0
        self.has_times = False
        self.absent = list(document.fields)
        self.unreadable = list(document.readings)  # No value so far could be read this way.
        self.formatted: dict[str, tuple[int, str]] = {}  # Numbers like "1,234": count and first.
        self.spreadsheet_fields: set[str] = set()  # Those with such numbers in a CSV file.
        self.lookalikes = Lookalikes(document)
        self._compared = [field for field, reading in self.unreadable if reading == "number"]
        self._next_check_at = 0

    def add(self, batch: EventBatch, in_scope: Mask) -> None:
        """The batch must have been evaluated, which converts its strings to numbers."""
        columns = batch.columns
        if batch.times_ms is not None and not self.has_times:
            self.has_times = bool((batch.times_ms != NO_TIME).any())
        self.absent = [field for field in self.absent if not columns.present(field).any()]
        self.unreadable = [each for each in self.unreadable if not _can_read(columns, *each)]
        for field in self._compared:
            self._count_formatted_numbers(batch, field, in_scope)
        if self.events < _ALWAYS_CHECKED_EVENTS or self.events >= self._next_check_at:
            self._next_check_at = 8 * (self.events + columns.rows)
            self._find_lookalikes(columns)
        self.events += columns.rows
        self.in_scope += int(np.count_nonzero(in_scope))

    def merge(self, later: "FieldStats") -> None:
        self.events += later.events
        self.in_scope += later.in_scope
        self.has_times |= later.has_times
        absent, unreadable = set(later.absent), set(later.unreadable)
        self.absent = [field for field in self.absent if field in absent]
        self.unreadable = [each for each in self.unreadable if each in unreadable]
        for field, (count, first) in later.formatted.items():
            self._add_formatted(field, count, first)
        self.spreadsheet_fields |= later.spreadsheet_fields
        self.lookalikes.found = later.lookalikes.found | self.lookalikes.found

    def _count_formatted_numbers(self, batch: EventBatch, field: str, in_scope: Mask) -> None:
        columns = batch.columns
        slot = columns.slots[field]
        if columns.kinds[slot].max() < STRING:
            return
        is_string = columns.kinds[slot] == STRING
        rows = np.flatnonzero(is_string & np.isnan(columns.numbers[slot]) & in_scope)
        if len(rows) and (
            formatted := formatted_numbers(columns.span_texts(slot * len(batch) + rows))
        ):
            self._add_formatted(field, len(formatted), formatted[0].as_py())
            if spreadsheet_numbers(formatted) and DataFile(Path(batch.file)).is_csv:
                self.spreadsheet_fields.add(field)

    def _add_formatted(self, field: str, count: int, example: str) -> None:
        earlier, first = self.formatted.get(field, (0, example))
        self.formatted[field] = earlier + count, first

    def _find_lookalikes(self, columns: Columns) -> None:
        if fields := self.lookalikes.fields:
            sample = columns.take(np.arange(min(columns.rows, _ALWAYS_CHECKED_EVENTS)), fields)
            for field in fields:
                texts = pc.unique(sample.as_texts(field)).drop_null()[:_TEXTS_PER_CHECK]
                self.lookalikes.check(field, texts.to_pylist())


def _can_read(columns: Columns, field: str, reading: str) -> bool:
    if not len(rows := np.flatnonzero(columns.present(field))):
        return False
    for tried in (rows[:1], rows):  # The first value nearly always settles it.
        sample = columns.take(tried, [field])
        if reading == "text":
            unreadable = sample.as_texts(field).null_count
        else:
            unreadable = np.isnan(
                (sample.as_lengths if reading == "length" else sample.as_numbers)(field)
            ).sum()
        if unreadable < sample.rows:
            return True
    return False
