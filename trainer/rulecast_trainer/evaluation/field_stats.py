"""Statistics on the rules' fields, gathered while scoring. `findings.py` reports on them."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Columns, Mask
from rulecast_stream.columns.formatted_numbers import formatted_numbers, spreadsheet_numbers
from rulecast_stream.columns.kernels.cells import STRING
from rulecast_stream.columns.request_columns import Part, read_parts
from rulecast_stream.columns.request_parts import lower_ascii
from rulecast_stream.columns.spellings import TwoSpellingColumns
from rulecast_stream.columns.times import NO_TIME
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.files import DataFile
from rulecast_stream.rules.document import MEMBERSHIPS, Document, parse_document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_stream.rules.scoring import ScoringInput
from rulecast_trainer.evaluation.lookalikes import Lookalikes

# Finding lookalikes is slow, so past this many events the checks back off exponentially.
_ALWAYS_CHECKED_EVENTS = 20_000
_TEXTS_PER_CHECK = 2000
_SAMPLED_TEXTS, _SAMPLED_CHARS = 200, 200


class FieldStats:
    """With `is_thorough`, every value is looked at, so a text that is unmatched matches none."""

    def __init__(self, document: Document, *, is_thorough: bool = False) -> None:
        self.events = self.in_scope = 0
        self.first_ms: int | None = None  # Exact only for a document with rules that expire.
        self.samples: dict[Part, dict[str, None]] = {}  # Some distinct texts of each.
        self.absent = list(document.fields)
        self.unreadable = list(document.readings)  # No value so far could be read this way.
        self.formatted: dict[str, tuple[int, str]] = {}  # Numbers like "1,234": count and first.
        self.spreadsheet_fields: set[str] = set()  # Those with such numbers in a CSV file.
        self.lookalikes = Lookalikes(document)
        self._compared = [field for field, reading in self.unreadable if reading == "number"]
        self._with_whole_numbers = {
            each.field
            for each in document.conditions
            if each.operator in MEMBERSHIPS and any(t.lstrip("-").isdecimal() for t in each.texts)
        }
        self._has_expiry = document.has_expiry
        self._is_thorough = is_thorough
        self._next_check_at = 0

    @property
    def has_times(self) -> bool:
        return self.first_ms is not None

    def add(self, batch: ScoringInput, in_scope: Mask) -> None:
        """The batch must have been evaluated, which converts its strings to numbers."""
        columns = batch.columns
        if (self._has_expiry or not self.has_times) and (times_ms := batch.times_ms) is not None:
            known = times_ms[times_ms != NO_TIME]
            self._add_time(int(known.min()) if len(known) else None)
        self.absent = [field for field in self.absent if not columns.present(field).any()]
        self.unreadable = [each for each in self.unreadable if not self._fits(columns, *each)]
        for field in self._compared:
            self._count_formatted_numbers(batch, field, in_scope)
        if self._is_thorough or not _ALWAYS_CHECKED_EVENTS <= self.events < self._next_check_at:
            self._next_check_at = 8 * (self.events + columns.rows)
            self._find_lookalikes(columns)
        self.events += columns.rows
        self.in_scope += int(np.count_nonzero(in_scope))

    def merge(self, later: "FieldStats") -> None:
        self.events += later.events
        self.in_scope += later.in_scope
        self._add_time(later.first_ms)
        absent, unreadable = set(later.absent), set(later.unreadable)
        self.absent = [field for field in self.absent if field in absent]
        self.unreadable = [each for each in self.unreadable if each in unreadable]
        for field, (count, first) in later.formatted.items():
            self._add_formatted(field, count, first)
        self.spreadsheet_fields |= later.spreadsheet_fields
        self.lookalikes.merge(later.lookalikes)
        for part, texts in later.samples.items():
            self._add_samples(part, texts)

    def _fits(self, columns: Columns, field: str, reading: str) -> bool:
        """A price of 4.99 is no text, but the next may be 0."""
        may_be_whole = reading == "text" and field in self._with_whole_numbers
        return _can_read(columns, field, reading) or (
            may_be_whole and _can_read(columns, field, "number")
        )

    def _add_time(self, time_ms: int | None) -> None:
        if time_ms is not None and (self.first_ms is None or time_ms < self.first_ms):
            self.first_ms = time_ms

    def _add_samples(self, part: Part, texts: Iterable[str]) -> None:
        sample = self.samples.setdefault(part, {})
        if len(sample) < _SAMPLED_TEXTS:
            sample |= dict.fromkeys(text[:_SAMPLED_CHARS] for text in islice(texts, _SAMPLED_TEXTS))

    def _count_formatted_numbers(self, batch: ScoringInput, field: str, in_scope: Mask) -> None:
        columns = batch.columns
        slot = columns.slots[field]
        if columns.kinds[slot].max() < STRING:
            return
        is_string = columns.kinds[slot] == STRING
        rows = np.flatnonzero(is_string & np.isnan(columns.numbers[slot]) & in_scope)
        if len(rows) and (
            formatted := formatted_numbers(columns.span_texts(slot * columns.rows + rows))
        ):
            self._add_formatted(field, len(formatted), formatted[0].as_py())
            is_csv = isinstance(batch, EventBatch) and DataFile(Path(batch.file)).is_csv
            if is_csv and spreadsheet_numbers(formatted):
                self.spreadsheet_fields.add(field)

    def _add_formatted(self, field: str, count: int, example: str) -> None:
        earlier, first = self.formatted.get(field, (0, example))
        self.formatted[field] = earlier + count, first

    def _find_lookalikes(self, columns: Columns) -> None:
        unreadable = (Part(field) for field, _ in self.unreadable)
        if not (parts := list(dict.fromkeys([*self.lookalikes.parts, *unreadable]))):
            return
        rows = columns.rows if self._is_thorough else min(columns.rows, _ALWAYS_CHECKED_EVENTS)
        limit = rows if self._is_thorough else _TEXTS_PER_CHECK
        sample = columns.take(np.arange(rows), list(dict.fromkeys(part.field for part in parts)))
        for part in parts:
            read = sample
            if part != Part(part.field):
                read = read_parts(sample.cells, sample.slots, [part])[0]
            texts = _distinct(read.as_texts(part.field), limit)
            self._add_samples(part, texts)
            if isinstance(columns, TwoSpellingColumns) and (both := columns.spellings(part.field)):
                respelt = {*_distinct(both.written, limit), *_distinct(both.as_json, limit)}
                respelt = set(map(lower_ascii, respelt)) if part.is_lowered else respelt
                self.lookalikes.add_matches(part, respelt)
                texts = [text for text in texts if text not in respelt]
            self.lookalikes.check(part, texts)


def _distinct(texts: pa.Array, limit: int) -> list[str]:
    return list(pc.unique(texts).drop_null()[:limit].to_pylist())


def _can_read(columns: Columns, field: str, reading: str) -> bool:
    if not len(rows := np.flatnonzero(columns.present(field))):
        return False
    for tried in (rows[:1], rows):  # The first value nearly always settles it.
        sample = columns.take(tried, [field])
        if reading == "text":
            is_read = sample.as_texts(field).null_count < sample.rows
        elif reading in ("number", "length"):
            numbers = (sample.as_lengths if reading == "length" else sample.as_numbers)(field)
            is_read = not np.isnan(numbers).all()
        elif reading == "address":
            condition = {"field": field, "operator": "not in network", "value": []}
            any_address = parse_document({"format": 2, "or": [{"and": [condition]}]})
            is_read = Evaluator(any_address).evaluate(sample).flagged.any()
        else:
            is_read = (sample.kinds == STRING).any()
        if is_read:
            return True
    return False
