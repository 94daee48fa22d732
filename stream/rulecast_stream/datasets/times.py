"""The times of one source, whose other rows can tell what 03/04/2027 means."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Columns, Indexes
from rulecast_stream.columns.kernels.cells import NUMBER, STRING
from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.columns.times import NO_TIME, read_times
from rulecast_stream.core.text import shorten
from rulecast_stream.rules.reasons import format_number


class TimeReader:
    """Remembers the order of day and month once a batch shows it, and what it could not read."""

    def __init__(self) -> None:
        self.unreadable = 0
        self.wants_order = False  # It has met dates like 03/04/2027, and none that shows it.
        self._day_first: bool | None = None
        self._example = ""

    def read(self, columns: Columns, field: str) -> Indexes:
        times_ms = read_times(columns, field, day_first=self._day_first)
        present = columns.present(field)
        if self._day_first is None:
            dated = np.flatnonzero(times_ms != NO_TIME)
            if len(dated) == np.count_nonzero(present):
                # Later batches may need the order, and a look at both ends costs nothing.
                self._day_first = _shown_order(columns, field, np.r_[dated[:1], dated[-1:]])
            else:
                self._day_first = _shown_order(columns, field, dated)
                if self._day_first is not None:
                    times_ms = read_times(columns, field, day_first=self._day_first)
            first = _numeric_dates(columns, field, np.flatnonzero(present)[:1])
            self.wants_order = self._day_first is None and first.null_count < len(first)
        failed = np.flatnonzero(present & (times_ms == NO_TIME))
        if len(failed) and not self.unreadable:
            self._example = _describe(columns, field, failed[0])
        self.unreadable += len(failed)
        return times_ms

    def blank(self) -> "TimeReader":
        """A reader for a later part of the source, which knows only the order of day and month."""
        reader = TimeReader()
        reader._day_first = self._day_first
        return reader

    def merge(self, later: "TimeReader") -> None:
        self.unreadable += later.unreadable
        self._example = self._example or later._example
        if self._day_first is None:
            self._day_first = later._day_first

    @property
    def problem(self) -> str | None:
        """A message for the user, if any value was no time."""
        if not self.unreadable:
            return None
        events = "1 event has" if self.unreadable == 1 else f"{self.unreadable:,} events have"
        return f"{events} no readable time: {self._example}; write it as 2027-01-31T12:00:00Z"


def _shown_order(columns: Columns, field: str, rows: Indexes) -> bool | None:
    """Whether the day comes first, if the dates that can be read only one way agree."""
    dates = _numeric_dates(columns, field, rows)
    first, second = (pc.max(part.cast("int64")).as_py() or 0 for part in dates.flatten())
    return None if (first > 12) == (second > 12) else first > 12


def _numeric_dates(columns: Columns, field: str, rows: Indexes) -> pa.StructArray:
    texts = columns.take(rows, [field]).strings(0)
    return pc.extract_regex(texts, r"(?:^|\s)(?P<first>\d\d?)[/-](?P<second>\d\d?)[/-]\d\d")


def _describe(columns: Columns, field: str, row: int) -> str:
    slot = columns.slots[field]
    if columns.kinds[slot, row] == NUMBER:
        return f"{field!r} is {format_number(columns.numbers[slot, row])}"
    if columns.kinds[slot, row] != STRING:
        return f"{field!r} is neither text nor a number"
    text = columns.strings(slot)[row].as_py()
    is_ambiguous = read_time(text, day_first=True) is not None
    doubt = ", where the day or the month could come first" if is_ambiguous else ""
    return f"{field!r} is {shorten(text)}{doubt}"
