"""Converting times to a time zone's days, weekdays and times of day."""

from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.core.time import DAY_MS, HOUR_MS, to_datetime

Times = NDArray[np.int64]

_QUARTER_HOUR_MS = HOUR_MS // 4  # Clocks change only on a quarter of an hour.
_EPOCH = date(1970, 1, 1)
_SATURDAY, _SUNDAY = 5, 6


class Calendar:
    def __init__(self, time_zone: str, holidays: Iterable[date] = ()) -> None:
        self._zone = time_zone
        self._holidays = [(holiday - _EPOCH).days for holiday in holidays]

    def to_local(self, times_ms: Times) -> tuple[Times, Times]:
        """Each time's local day, counted from 1970, and its time of day in milliseconds."""
        quarters, inverse = np.unique(times_ms // _QUARTER_HOUR_MS, return_inverse=True)
        offsets = np.array([_offset_ms(self._zone, each) for each in quarters.tolist()], np.int64)
        return np.divmod(times_ms + offsets[inverse], DAY_MS)

    def weekdays(self, days: Times) -> Times:
        """Monday is 0. A holiday counts as a Sunday."""
        return np.where(np.isin(days, self._holidays), _SUNDAY, (days + _EPOCH.weekday()) % 7)

    def is_day_off(self, days: Times) -> NDArray[np.bool_]:
        return self.weekdays(days) >= _SATURDAY


@lru_cache(maxsize=2**16)
def _offset_ms(zone: str, quarter: int) -> int:
    offset = to_datetime(quarter * _QUARTER_HOUR_MS).astimezone(ZoneInfo(zone)).utcoffset()
    return round(offset.total_seconds() * 1000) if offset else 0
