"""What the events showed of a document's fields. `SchemaCheck` puts it into words."""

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

# Comparing spellings costs more than judging, so after so many events it is done ever more seldom.
_EVENTS_LOOKED_AT = 20_000
_TEXTS_AT_A_LOOK = 2000


class FieldStats:
    def __init__(self, document: Document) -> None:
        self.events = self.in_scope = 0
        self.has_times = False
        self.absent = list(document.fields)
        self.unread = list(document.readings)  # No value so far could be read this way.
        self.dressed: dict[str, tuple[int, str]] = {}  # How many, and the first.
        self.formatted: set[str] = set()  # The fields that have such numbers in a CSV file.
        self.lookalikes = Lookalikes(document)
        self._compared = [field for field, reading in self.unread if reading == "number"]
        self._next_look = 0

    def add(self, batch: EventBatch, in_scope: Mask) -> None:
        """Take note of a batch that the evaluator has read."""
        columns = batch.columns
        if batch.times_ms is not None and not self.has_times:
            self.has_times = bool((batch.times_ms != NO_TIME).any())
        self.absent = [field for field in self.absent if not columns.present(field).any()]
        self.unread = [each for each in self.unread if not _can_read(columns, *each)]
        for field in self._compared:
            self._note_dressed(batch, field, in_scope)
        if self.events < _EVENTS_LOOKED_AT or self.events >= self._next_look:
            self._next_look = 8 * (self.events + columns.rows)
            self._compare_spellings(columns)
        self.events += columns.rows
        self.in_scope += int(np.count_nonzero(in_scope))

    def merge(self, later: "FieldStats") -> None:
        self.events += later.events
        self.in_scope += later.in_scope
        self.has_times |= later.has_times
        absent, unread = set(later.absent), set(later.unread)
        self.absent = [field for field in self.absent if field in absent]
        self.unread = [each for each in self.unread if each in unread]
        for field, (count, first) in later.dressed.items():
            self._count_dressed(field, count, first)
        self.formatted |= later.formatted
        self.lookalikes.found = later.lookalikes.found | self.lookalikes.found

    def _note_dressed(self, batch: EventBatch, field: str, in_scope: Mask) -> None:
        columns = batch.columns
        slot = columns.slots[field]
        if columns.kinds[slot].max() < STRING:
            return
        is_string = columns.kinds[slot] == STRING
        rows = np.flatnonzero(is_string & np.isnan(columns.numbers[slot]) & in_scope)
        if len(rows) and (
            dressed := formatted_numbers(columns.span_texts(slot * len(batch) + rows))
        ):
            self._count_dressed(field, len(dressed), dressed[0].as_py())
            if spreadsheet_numbers(dressed) and DataFile(Path(batch.file)).is_csv:
                self.formatted.add(field)

    def _count_dressed(self, field: str, count: int, example: str) -> None:
        earlier, first = self.dressed.get(field, (0, example))
        self.dressed[field] = earlier + count, first

    def _compare_spellings(self, columns: Columns) -> None:
        if fields := self.lookalikes.fields:
            some = columns.take(np.arange(min(columns.rows, _EVENTS_LOOKED_AT)), fields)
            for field in fields:
                texts = pc.unique(some.as_texts(field)).drop_null()[:_TEXTS_AT_A_LOOK]
                self.lookalikes.look_at(field, texts.to_pylist())


def _can_read(columns: Columns, field: str, reading: str) -> bool:
    if not len(rows := np.flatnonzero(columns.present(field))):
        return False
    for tried in (rows[:1], rows):  # The first value nearly always settles it.
        some = columns.take(tried, [field])
        if reading == "text":
            unread = some.as_texts(field).null_count
        else:
            unread = np.isnan(
                (some.as_lengths if reading == "length" else some.as_numbers)(field)
            ).sum()
        if unread < some.rows:
            return True
    return False
