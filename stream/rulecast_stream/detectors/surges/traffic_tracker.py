"""`TrafficTracker`: follows the volume of all traffic, minute by minute, for drops and floods."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from rulecast_stream.columns.columns import Floats
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.detectors.surges.baseline import TrafficBand
from rulecast_stream.detectors.surges.kernels.traffic import MIN_MINUTES, dispersion, find_drop

DROP_LIMIT = 7.0
_UNCALIBRATED = 1.3
_KEPT_MINUTES = 360
_MAX_GROWTH = 1.3  # Over the forecast. Falling back from a higher level is no drop.
_MAX_UNKNOWN_MINUTES = 15  # After a longer gap, the level before it says too little.
_LOWEST_SHARE = 0.35  # Of the forecast. A decline is followed down to this, once a week is known.
_LONG_SILENCE_MINUTES = 60
_RECOVERED_SHARE = 0.62
_RECOVERY_VOLUME = 60  # Recovery is judged over enough minutes to expect this much.
_MAX_RECOVERY_MINUTES = 15
_RISE_RATIO, _RISE_LIMIT, _RISE_VOLUME = 4.0, 30.0, 50.0
_MAX_RISE_MINUTES = 120


class TrafficMinute(BaseModel):
    volume: float = 0
    events: float = 0
    is_complete: bool = True


class TrafficChange(BaseModel):
    is_drop: bool
    start_ms: int
    level: float  # The volume of a minute before it.
    forecast: float | None  # The band's at that time.
    usual_events: float  # In all its minutes together.
    events: float
    latest: list[float] = []  # The last minutes' volumes, as shares of what was expected.


class TrafficState(BaseModel):
    end_ms: int | None = None  # Of the last whole minute.
    minute: TrafficMinute = TrafficMinute()
    volumes: list[float] = []  # What was expected stands in for the minutes of a drop.
    events: list[float] = []
    change: TrafficChange | None = None


class TrafficTracker:
    def __init__(self) -> None:
        self.state, self.band = TrafficState(), TrafficBand()
        self.score = 0.0  # Of a drop at the last minute.

    @property
    def share_left(self) -> float:
        """The last minutes' volume as a share of what came before, up to 1."""
        change, volumes = self.state.change, self.state.volumes
        if change and change.is_drop:
            return change.events / max(change.usual_events, 1)
        before = sum(volumes[-35:-5]) / 6
        return min(sum(volumes[-5:]) / before, 1) if before else 1

    def add(self, end_ms: int, volume: float, events: float, *, is_complete: bool) -> None:
        """Take a step. `state.change` may differ once the step ends a minute."""
        state, minute = self.state, self.state.minute
        minute.volume, minute.events = minute.volume + volume, minute.events + events
        minute.is_complete &= is_complete
        if end_ms % MINUTE_MS:
            return
        state.minute = TrafficMinute()
        if state.end_ms is None and not minute.events:
            return
        if minute.is_complete and state.end_ms is not None:  # The first minute is only a part.
            if end_ms - state.end_ms > _MAX_UNKNOWN_MINUTES * MINUTE_MS and not state.change:
                state.volumes, state.events = [], []
            self._add_minute(end_ms, minute)
        if minute.is_complete:
            state.end_ms = end_ms

    def discount_last_minute(self) -> None:
        """It held an attack, whose end must not look like a drop."""
        volumes = self.state.volumes
        if len(volumes) > 1 and not self.state.change:
            earlier = sorted(volumes[-31:-1])
            level, volume = earlier[len(earlier) // 2], volumes[-1]
            if volume > level:
                volumes[-1], self.state.events[-1] = level, self.state.events[-1] * level / volume

    def _add_minute(self, end_ms: int, minute: TrafficMinute) -> None:
        state, forecast = self.state, self.band.expected_at(end_ms - MINUTE_MS)
        self.score = 0.0
        if state.change and self._goes_on(state.change, end_ms, minute, forecast):
            return
        state.change = None
        state.volumes = [*state.volumes[1 - _KEPT_MINUTES :], minute.volume]
        state.events = [*state.events[1 - _KEPT_MINUTES :], minute.events]
        if len(state.volumes) <= MIN_MINUTES:
            return
        volumes = np.array(state.volumes)
        usual = sorted(state.volumes)[len(volumes) // 3] if forecast is None else forecast
        least, most = 0.0, _MAX_GROWTH * usual
        if forecast and self.band.knows_week:
            least = _LOWEST_SHARE * forecast
        drops = find_drop(volumes, least, most), self._long_silence(end_ms, volumes)
        self.score, window, level = max(drops)
        limit = DROP_LIMIT * (_UNCALIBRATED if forecast is None else 1)
        if self.score >= max(limit, self.band.limit):
            self._begin(end_ms, window, level, forecast, is_drop=True)
        elif minute.volume >= max(_RISE_VOLUME, _RISE_RATIO * (forecast or 0)):
            # A burst that comes every hour is in the recent peak.
            level = max(
                sorted(state.volumes[:-1])[-3] / 2, _mean(state.volumes[-11:-1]), forecast or 0
            )
            if minute.volume >= _RISE_RATIO * level > 0:
                excess = minute.volume * math.log(minute.volume / level) - minute.volume + level
                if excess / dispersion(volumes, len(volumes) - 1) >= _RISE_LIMIT:
                    self._begin(end_ms, 1, level, forecast, is_drop=False)

    def _long_silence(self, end_ms: int, volumes: Floats) -> tuple[float, int, float]:
        """Like `find_drop`, for a site so quiet that only an hour or more of nothing tells."""
        if not self.band.knows_week or volumes[-_LONG_SILENCE_MINUTES:].any():
            return 0, 0, 0
        if (start := len(np.trim_zeros(volumes, "b"))) < MIN_MINUTES:
            return 0, 0, 0
        window = len(volumes) - start
        minutes_ms = range(end_ms - window * MINUTE_MS, end_ms, MINUTE_MS)
        expected = sum(self.band.expected_at(each) or 0 for each in minutes_ms)
        return _LOWEST_SHARE * expected / dispersion(volumes, start), window, expected / window

    def _begin(
        self, end_ms: int, window: int, level: float, forecast: float | None, *, is_drop: bool
    ) -> None:
        state, usual_events = self.state, self._events_for(level, window)
        state.change = TrafficChange(
            is_drop=is_drop,
            start_ms=end_ms - window * MINUTE_MS,
            level=level,
            forecast=forecast,
            usual_events=usual_events * window,
            events=sum(state.events[-window:]),
            latest=[volume / level for volume in state.volumes[-window:]],
        )
        del state.volumes[-window:], state.events[-window:]

    def _events_for(self, volume: float, skipped: int = 0) -> float:
        volumes, events = self.state.volumes, self.state.events
        minutes = range(len(volumes) - skipped)[-60:]
        ratios = sorted(events[at] / volumes[at] for at in minutes if volumes[at])
        return volume * (ratios[len(ratios) // 2] if ratios else 1)

    def _goes_on(
        self, change: TrafficChange, end_ms: int, minute: TrafficMinute, forecast: float | None
    ) -> bool:
        expected = change.level
        if forecast is not None and change.is_drop:
            expected = forecast * min(expected / (change.forecast or expected), 1)
        minutes = min(math.ceil(_RECOVERY_VOLUME / max(expected, 1)), _MAX_RECOVERY_MINUTES)
        change.latest = [*change.latest, minute.volume / expected if expected else 1][-minutes:]
        if change.is_drop and _mean(change.latest) >= _RECOVERED_SHARE:
            # The level from before may be far from the one that follows.
            if end_ms - change.start_ms > 60 * MINUTE_MS:
                self.state.volumes, self.state.events = [], []
            return False
        if not change.is_drop:
            if end_ms - change.start_ms > _MAX_RISE_MINUTES * MINUTE_MS:
                self.state.volumes, self.state.events = [], []
                return False
            if change.latest[-1] < _RISE_RATIO / 2:
                return False
        change.events += minute.events
        change.usual_events += self._events_for(expected)
        return True


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)
