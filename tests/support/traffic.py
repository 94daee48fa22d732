"""Made-up request traffic with a daily cycle, as the histories that bands learn from."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.core.time import to_ms
from rulecast_trainer.forecast.history import History

DAY = 288  # Windows of five minutes.
INTERVAL_MS = 300_000
MONDAY_MS = to_ms(datetime(2027, 3, 1, tzinfo=UTC))
FAILED = [{"field": "status", "operator": ">=", "value": 500}]
COUNT = SeriesSettings()
FAILURES = SeriesSettings(measure="share", matching=FAILED)


class Traffic:
    """Change `rates` and `failing`, then take `counts()` or `failure_rates()`."""

    def __init__(
        self, days, seed=0, *, peak=2000, noise=0.03, weekend=1, zone="UTC", start_ms=MONDAY_MS
    ):
        self.times_ms = start_ms + INTERVAL_MS * np.arange(days * DAY)
        local = [datetime.fromtimestamp(ms / 1000, ZoneInfo(zone)) for ms in self.times_ms]
        self.hours = np.array([moment.hour + moment.minute / 60 for moment in local])
        is_weekend = np.array([moment.weekday() >= 5 for moment in local])
        cycle = 0.6 + 0.4 * np.cos((self.hours - 14) * np.pi / 12)
        wobble = np.random.default_rng(seed).normal(1, noise, len(local))
        self.rates = peak * cycle * np.where(is_weekend, weekend, 1) * wobble
        self.failing = np.full(len(local), 0.01)
        self._seed = seed + 1

    def counts(self):
        events = np.random.default_rng(self._seed).poisson(self.rates)
        return History(self.times_ms, events.astype(float), events, events)

    def failure_rates(self):
        events = self.counts().events
        failed = np.random.default_rng(self._seed).binomial(events, self.failing)
        return History(self.times_ms, failed / np.where(events, events, np.nan), events, events)


def at(day, hour=0, hours=None):
    """The number of a window, or those of some hours from it on."""
    first = round(day * DAY + hour * 12)
    return first if hours is None else slice(first, first + round(hours * 12))
