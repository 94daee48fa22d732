"""A series laid out as a table of local days by time of day."""

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.core.time import DAY_MS
from rulecast_trainer.forecast.calendar import Calendar, Times
from rulecast_trainer.forecast.robust import column_medians, median


class DayTable:
    """`table` holds each slot's mean value, and NaN where it has none."""

    def __init__(self, times_ms: Times, values: Floats, step_ms: int, calendar: Calendar) -> None:
        self._calendar = calendar
        self._step_ms = step_ms
        days = calendar.place(times_ms[[0, -1]])[0]
        self._first_day = days[0] - 1  # A clock that is put back can return to the day before.
        self._days = np.arange(self._first_day, days[1] + 2)
        shape = len(self._days), -(-DAY_MS // step_ms)
        cells = np.ravel_multi_index(self.cells(times_ms), shape)
        counts = np.bincount(cells, minlength=shape[0] * shape[1])
        sums = np.bincount(cells, values, len(counts))
        self.table: Floats = (sums / np.where(counts, counts, np.nan)).reshape(shape)

    def cells(self, times_ms: Times) -> tuple[Times, Times]:
        days, clock_ms = self._calendar.place(times_ms)
        return days - self._first_day, clock_ms // self._step_ms

    def usual(self, off: bool) -> Floats:
        """The median working day, or the median day off."""
        overall = column_medians(self.table)
        overall = np.where(np.isnan(overall), median(self.table), overall)
        alike = self.table[self._calendar.are_off(self._days) == off]
        if np.isfinite(alike).sum() < np.isfinite(self.table).sum(axis=1).max() / 4:
            return overall  # The first hours of a day say little about the rest.
        # Two days off cannot outvote each other, so the shape of all days has a vote too.
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = overall * median(alike / overall, otherwise=1)
        return column_medians(np.vstack([alike, scaled]))

    def usual_at(self, times_ms: Times) -> Floats:
        days, slots = self.cells(times_ms)
        are_off = self._calendar.are_off(days + self._first_day)
        return np.where(are_off, self.usual(off=True)[slots], self.usual(off=False)[slots])

    def earlier(self, times_ms: Times, days_back: int) -> Floats:
        """The value at the same local time some days before; NaN where there is none."""
        days, slots = self.cells(times_ms)
        days = days - days_back
        inside = (days >= 0) & (days < len(self.table))
        return np.where(inside, self.table[np.where(inside, days, 0), slots], np.nan)
