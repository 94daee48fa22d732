"""Reading one source's times, inferring from its other rows what 03/04/2027 means."""

import re

import numpy as np
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Columns, Indexes
from rulecast_stream.columns.kernels.cells import NUMBER, STRING
from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.columns.times import NO_TIME, read_times
from rulecast_stream.core.text import shorten
from rulecast_stream.rules.formatting import format_number

_NUMERIC_DATE = re.compile(r"(?:^|\s)(\d\d?)[/-](\d\d?)[/-]\d\d", re.ASCII)
_FEW_TEXTS = 100  # For these, Arrow takes longer to compile the pattern than Python to search.


class TimeReader:
    """Remembers the order of day and month once a batch shows it, and counts unreadable times."""

    def __init__(self) -> None:
        self.unreadable = 0
        self.is_order_unknown = False  # It has seen only ambiguous dates, such as 03/04/2027.
        self._day_first: bool | None = None
        self._has_missed = False
        self._example = ""

    def read(self, columns: Columns, field: str) -> Indexes:
        times_ms = read_times(columns, field, day_first=self._day_first)
        present = columns.present(field)
        if self._day_first is None:
            readable = np.flatnonzero(times_ms != NO_TIME)
            if len(readable) == np.count_nonzero(present):
                # Later batches may need the order, and checking the first and last row is cheap.
                ends = np.r_[readable[:1], readable[-1:]]
                self._day_first = _infer_day_first(columns, field, ends)
            else:
                self._day_first = _infer_day_first(columns, field, readable)
                if self._day_first is not None:
                    times_ms = read_times(columns, field, day_first=self._day_first)
            first = _numeric_dates(columns, field, np.flatnonzero(present)[:1])
            self.is_order_unknown = self._day_first is None and bool(first)
        failed = np.flatnonzero(present & (times_ms == NO_TIME))
        if len(failed) and not self.unreadable:
            self._example = _describe_value(columns, field, failed[0])
        self.unreadable += len(failed)
        self._has_missed |= self.is_order_unknown and len(failed) > 0
        return times_ms

    @property
    def missed_before_order(self) -> bool:
        """Whether a second pass could read dates that were ambiguous when they came."""
        return self._has_missed and self._day_first is not None

    def for_next_part(self) -> "TimeReader":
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
        """A message for the user, if any time was unreadable."""
        if not self.unreadable:
            return None
        events = "1 event has" if self.unreadable == 1 else f"{self.unreadable:,} events have"
        return f"{events} no readable time: {self._example}; write it as 2027-01-31T12:00:00Z"


def _infer_day_first(columns: Columns, field: str, rows: Indexes) -> bool | None:
    """Whether the day comes first, if the dates that can be read only one way agree."""
    first, second = np.max([(0, 0), *_numeric_dates(columns, field, rows)], axis=0).tolist()
    return None if (first > 12) == (second > 12) else first > 12


def _numeric_dates(columns: Columns, field: str, rows: Indexes) -> list[tuple[int, int]]:
    """The first two numbers of each date such as 03/04/2027."""
    slot = columns.slots[field]
    texts = columns.span_texts(slot * columns.rows + rows[columns.kinds[slot, rows] == STRING])
    if len(texts) > _FEW_TEXTS:
        texts = pc.unique(texts.filter(pc.match_substring_regex(texts, _NUMERIC_DATE.pattern)))
    dates = filter(None, map(_NUMERIC_DATE.search, texts.to_pylist()))
    return [(int(date[1]), int(date[2])) for date in dates]


def _describe_value(columns: Columns, field: str, row: int) -> str:
    slot = columns.slots[field]
    if columns.kinds[slot, row] == NUMBER:
        return f"{field!r} is {format_number(columns.numbers[slot, row])}"
    if columns.kinds[slot, row] != STRING:
        return f"{field!r} is neither text nor a number"
    text = columns.strings(slot)[row].as_py()
    is_ambiguous = read_time(text, day_first=True) is not None
    hint = ", where the day or the month could come first" if is_ambiguous else ""
    return f"{field!r} is {shorten(DEFAULT_SECRETS.redact(text, field))}{hint}"
