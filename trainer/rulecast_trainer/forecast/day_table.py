"""A series as a table of local days by time of day, and its daily seasonal profile."""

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
        days = calendar.to_local(times_ms[[0, -1]])[0]
        self._first_day = days[0] - 1  # A clock that is put back can return to the day before.
        self._days = np.arange(self._first_day, days[1] + 2)
        shape = len(self._days), -(-DAY_MS // step_ms)
        cells = np.ravel_multi_index(self._locate(times_ms), shape)
        counts = np.bincount(cells, minlength=shape[0] * shape[1])
        sums = np.bincount(cells, values, len(counts))
        self.table: Floats = (sums / np.where(counts, counts, np.nan)).reshape(shape)

    def _locate(self, times_ms: Times) -> tuple[Times, Times]:
        """Each time's row and column in `table`."""
        days, clock_ms = self._calendar.to_local(times_ms)
        return days - self._first_day, clock_ms // self._step_ms

    def profile(self, off: bool) -> Floats:
        """Each slot's median over the working days, or over the days off."""
        overall = column_medians(self.table)
        overall = np.where(np.isnan(overall), median(self.table), overall)
        same_kind = self.table[self._calendar.is_day_off(self._days) == off]
        if np.isfinite(same_kind).sum() < np.isfinite(self.table).sum(axis=1).max() / 4:
            return overall  # Too little of this kind of day has been seen.
        # A median of two days is not robust, so the rescaled profile of all days counts as a third.
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = overall * median(same_kind / overall, default=1)
        return column_medians(np.vstack([same_kind, scaled]))

    def profile_at(self, times_ms: Times) -> Floats:
        days, slots = self._locate(times_ms)
        is_off = self._calendar.is_day_off(days + self._first_day)
        return np.where(is_off, self.profile(off=True)[slots], self.profile(off=False)[slots])

    def lagged(self, times_ms: Times, days_back: int) -> Floats:
        """The value at the same local time some days before; NaN where there is none."""
        days, slots = self._locate(times_ms)
        days = days - days_back
        inside = (days >= 0) & (days < len(self.table))
        return np.where(inside, self.table[np.where(inside, days, 0), slots], np.nan)
