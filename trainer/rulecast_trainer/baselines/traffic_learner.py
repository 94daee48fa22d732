"""Learning the default band: the volume of all traffic through the week, and its deepest lulls."""

from collections.abc import Sequence

import numpy as np

from rulecast_stream.core.time import DAY_MS, HOUR_MS, MINUTE_MS
from rulecast_stream.detectors.surges.baseline import TrafficBand
from rulecast_stream.detectors.surges.traffic_tracker import DROP_LIMIT, TrafficTracker
from rulecast_trainer.baselines.surge_limits import limit_above
from rulecast_trainer.forecast.calendar import Calendar
from rulecast_trainer.forecast.day_table import DayTable

HISTORY_MS = 15 * DAY_MS
_SLOT_MS = 15 * MINUTE_MS
_WEEK_MS = 7 * DAY_MS
_MAX_REPLAYED_MS = 4 * HOUR_MS  # Of a silence. Past this, its minutes are only counted.


class TrafficLearner:
    """It replays the detector, to see how high a drop's score gets when nothing is wrong."""

    def __init__(self, step_ms: int) -> None:
        self._step_ms, self._tracker = step_ms, TrafficTracker()
        self._next_ms: int | None = None
        self._minutes: dict[int, dict[int, float]] = {}  # Volumes by slot, and then by minute.
        self._medians: dict[int, float] = {}  # By slot, once it is over.
        self._peaks: dict[int, float] = {}  # By hour.
        self._gaps: Sequence[tuple[int, int]] = ()

    def add_gaps(self, gaps: Sequence[tuple[int, int]]) -> None:
        """Earlier ones still hold for the empty steps before the next stretch's first."""
        next_ms = self._next_ms or 0
        open_ended = {since_ms: until_ms for since_ms, until_ms in self._gaps if until_ms > next_ms}
        self._gaps = sorted((open_ended | dict(gaps)).items())

    def add(self, start_ms: int, volume: float) -> None:
        """The steps since the last one were empty."""
        self._add_silence(start_ms)
        self._add_step(start_ms, volume)

    def _add_silence(self, until_ms: int) -> None:
        if self._next_ms is None:
            return
        replayed_ms = min(until_ms, self._next_ms + _MAX_REPLAYED_MS)
        for start_ms in range(self._next_ms, replayed_ms, self._step_ms):
            self._add_step(start_ms, 0)
        first_ms = max(replayed_ms, until_ms - HISTORY_MS)
        for slot in range(first_ms // _SLOT_MS + 1, until_ms // _SLOT_MS):
            if not self._is_gap(slot * _SLOT_MS):
                self._medians[slot] = 0

    def _is_gap(self, time_ms: int) -> bool:
        return any(since_ms <= time_ms < until_ms for since_ms, until_ms in self._gaps)

    def _add_step(self, start_ms: int, volume: float) -> None:
        tracker, self._next_ms = self._tracker, start_ms + self._step_ms
        is_known = not self._is_gap(start_ms)
        tracker.add(self._next_ms, volume, volume, is_complete=is_known)
        if is_known:
            minutes = self._minutes.setdefault(start_ms // _SLOT_MS, {})
            minutes[start_ms // MINUTE_MS] = minutes.get(start_ms // MINUTE_MS, 0) + volume
        if tracker.score > DROP_LIMIT / 2:
            hour = start_ms // HOUR_MS
            self._peaks[hour] = max(self._peaks.get(hour, 0), tracker.score)

    def learn(self, until_ms: int) -> TrafficBand:
        self._add_silence(until_ms)
        for slot in [slot for slot in self._minutes if (slot + 1) * _SLOT_MS <= until_ms]:
            volumes = sorted(self._minutes.pop(slot).values())
            trimmed = volumes[: len(volumes) * 9 // 10]
            if 2 * len(volumes) * MINUTE_MS > _SLOT_MS:
                self._medians[slot] = sum(trimmed) / len(trimmed)
        first_ms = until_ms - HISTORY_MS
        self._medians = {at: v for at, v in self._medians.items() if at * _SLOT_MS >= first_ms}
        self._peaks = {at: v for at, v in self._peaks.items() if at * HOUR_MS >= first_ms}
        limit = limit_above(((hour * HOUR_MS, score) for hour, score in self._peaks.items()), 1)
        return self._forecast().model_copy(update={"limit": limit})

    def _forecast(self) -> TrafficBand:
        slots = np.array(sorted(self._medians), np.int64)
        if (
            not len(slots)
            or (span_ms := int(slots[-1] - slots[0] + 1) * _SLOT_MS) < DAY_MS - HOUR_MS
        ):
            return TrafficBand()
        volumes = np.array([self._medians[slot] for slot in slots.tolist()], np.float64)
        days = DayTable(slots * _SLOT_MS, volumes, _SLOT_MS, Calendar("UTC"))
        week_ms = np.arange(0, _WEEK_MS, _SLOT_MS)
        expected = days.profile_at(week_ms)
        # A day off begins at another hour in each time zone, so last week's volume counts too.
        by_time = np.full(len(week_ms), np.inf)
        by_time[slots % len(week_ms)] = volumes
        expected = np.where(by_time < expected / 2, by_time, expected)
        # A slot next to a daily fall takes the lower side, as the fall may come a little early.
        around = np.stack([np.roll(expected, shift) for shift in (-1, 0, 1)])
        lowest, mean = around.min(axis=0), around.mean(axis=0)
        expected = np.where(lowest < 0.6 * mean, lowest, mean)
        return TrafficBand(
            step_ms=_SLOT_MS,
            expected=tuple(float(f"{each:.3g}") for each in expected.tolist()),
            knows_week=span_ms >= _WEEK_MS,
        )
