"""How much busier the whole site is than it was in training, as in a sale."""

from collections import deque

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes

_SPANS_S = np.array([300, 3600])


class SiteVolume:
    def __init__(self) -> None:
        self._steps: deque[tuple[int, ...]] = deque()  # The start in seconds, and the events.
        self._totals: Indexes | None = None

    def add(self, now_s: int, events: int) -> None:
        self._steps.append((now_s, events))
        while now_s - self._steps[0][0] >= _SPANS_S[-1]:
            self._steps.popleft()
        self._totals = None

    def crowd(self, own_events: Floats, busiest_hour: int) -> Floats:
        """By entity: how many times busier than that hour the others are, and at least 1.

        `own_events` are those of its last 5 minutes and of its last hour.
        """
        if not busiest_hour:
            return np.ones(len(own_events))
        hourly = (self._by_span() - own_events) * (3600 / _SPANS_S)
        crowd: Floats = np.maximum(hourly.max(axis=1) / busiest_hour, 1)
        return crowd

    def to_array(self) -> Indexes:
        return np.array(self._steps, np.int64).reshape(-1, 2)

    def restore(self, array: Indexes) -> None:
        self._steps = deque(map(tuple, array.tolist()))

    def _by_span(self) -> Indexes:
        if self._totals is None:
            steps = self.to_array()
            self._totals = (steps[-1, 0] - steps[:, 0] < _SPANS_S[:, None]).dot(steps[:, 1])
        return self._totals
