"""How much busier the whole site is than it was in training."""

from collections import deque

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes

_SPANS_S = np.array([300, 3600])


class RecentTraffic:
    def __init__(self) -> None:
        self._steps: deque[tuple[int, int]] = deque()  # The start in seconds, and the events.
        self._totals: Floats | None = None

    def add(self, now_s: int, events: int) -> None:
        self._steps.append((now_s, events))
        while now_s - self._steps[0][0] >= 3600:
            self._steps.popleft()
        self._totals = None

    def crowd(self, own_events: Floats, busiest_hour: int) -> Floats:
        """By entity, at least 1. `own_events` are its last 5 minutes' and its last hour's."""
        if not busiest_hour:
            return np.ones(len(own_events))
        if self._totals is None:
            starts_s, events = self.to_array().T
            self._totals = (starts_s[-1] - starts_s < _SPANS_S[:, None]).dot(events)
        hourly = (self._totals - own_events) * (3600 / _SPANS_S)
        crowd: Floats = np.maximum(hourly.max(axis=1) / busiest_hour, 1)
        return crowd

    def to_array(self) -> Indexes:
        return np.array(self._steps, np.int64).reshape(-1, 2)

    def restore(self, array: Indexes) -> None:
        self._steps = deque(map(tuple, array.tolist()))
