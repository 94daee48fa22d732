"""Learning the default band: the volume of all traffic through the week, and its deepest lulls."""

from collections.abc import Sequence

import numpy as np

from rulecast_stream.core.time import DAY_MS, HOUR_MS, MINUTE_MS
from rulecast_stream.detectors.surges.baseline import TrafficBand
from rulecast_stream.detectors.surges.traffic_tracker import DROP_LIMIT, TrafficTracker
from rulecast_trainer.baselines.surge_limits import limit_above
from rulecast_trainer.baselines.traffic_profile import SLOT_MS, weekly_profile

HISTORY_MS = 15 * DAY_MS
_REFIT_MS = 6 * HOUR_MS
_MAX_REPLAYED_MS = 2 * HOUR_MS  # Of a silence. Past this, its slots are only noted.


class TrafficLearner:
    """It replays the detector, to see how high a drop's score gets when nothing is wrong."""

    def __init__(self, step_ms: int) -> None:
        self._step_ms, self._tracker = step_ms, TrafficTracker()
        self._first_ms = self._next_ms = -1
        self._volumes: dict[int, float] = {}  # By slot.
        self._peaks: dict[int, float] = {}  # By hour.
        self._gaps: dict[int, int] = {}  # Each one's end, by its start.

    def add_gaps(self, gaps: Sequence[tuple[int, int]], first_ms: int) -> None:
        """Those of a stretch whose first events are at `first_ms`. Any other is over by then."""
        self._gaps = {since: min(until, first_ms) for since, until in self._gaps.items()} | dict(
            gaps
        )

    def _is_gap(self, time_ms: int) -> bool:
        return any(since_ms <= time_ms < until_ms for since_ms, until_ms in self._gaps.items())

    def add(self, start_ms: int, volume: float) -> None:
        """The steps since the last one were empty."""
        if self._first_ms < 0:
            self._first_ms = self._next_ms = start_ms
        if start_ms // _REFIT_MS > (self._next_ms - 1) // _REFIT_MS:
            self._forget(start_ms - HISTORY_MS)
            self._tracker.band = self.learn(start_ms)
        until_ms = min(start_ms, self._next_ms + _MAX_REPLAYED_MS)
        for empty_ms in range(self._next_ms, until_ms, self._step_ms):
            self._replay(empty_ms, 0)
        self._replay(start_ms, volume)
        self._volumes[start_ms // SLOT_MS] = self._volumes.get(start_ms // SLOT_MS, 0) + volume

    def _replay(self, start_ms: int, volume: float) -> None:
        tracker, self._next_ms = self._tracker, start_ms + self._step_ms
        tracker.add(self._next_ms, volume, volume, is_complete=not self._is_gap(start_ms))
        if tracker.score > DROP_LIMIT / 2:
            hour = start_ms // HOUR_MS
            self._peaks[hour] = max(self._peaks.get(hour, 0), tracker.score)

    def _forget(self, before_ms: int) -> None:
        self._volumes = {at: v for at, v in self._volumes.items() if at * SLOT_MS >= before_ms}
        self._peaks = {at: v for at, v in self._peaks.items() if at * HOUR_MS >= before_ms}
        self._gaps = {since: until for since, until in self._gaps.items() if until >= before_ms}

    def learn(self, until_ms: int) -> TrafficBand:
        limit = limit_above(((hour * HOUR_MS, score) for hour, score in self._peaks.items()), 1)
        first_ms = max(self._first_ms, until_ms - HISTORY_MS)
        slots = np.arange(-(-first_ms // SLOT_MS), until_ms // SLOT_MS)
        if self._first_ms < 0 or len(slots) * SLOT_MS < DAY_MS - HOUR_MS:
            return TrafficBand(limit=limit)
        times_ms, is_gap = slots * SLOT_MS, np.zeros(len(slots), np.bool_)
        for since_ms, end_ms in self._gaps.items():
            is_gap |= (times_ms + SLOT_MS > since_ms) & (times_ms < end_ms)
        volumes = np.array([self._volumes.get(slot, 0.0) for slot in slots.tolist()])
        expected = weekly_profile(times_ms, volumes * MINUTE_MS / SLOT_MS, is_gap)
        return TrafficBand(
            step_ms=SLOT_MS,
            expected=tuple(float(f"{each:.3g}") for each in expected.tolist()),
            knows_week=len(slots) * SLOT_MS >= 7 * DAY_MS,
            limit=limit,
        )
