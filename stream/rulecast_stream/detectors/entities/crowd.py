"""What the whole site is doing, so that no entity is blamed for what happens to all."""

from collections import deque

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity

_SPANS_S = np.array([300, 3600])
_COMMON_HITS = 0.05  # Of everyone else's events.


class RecentTraffic:
    def __init__(self) -> None:
        self._steps: deque[tuple[int, ...]] = deque()  # The start in seconds, events, rule hits.
        self._totals: Indexes | None = None

    def add(self, now_s: int, activity: Activity) -> int:
        """Return the step's events."""
        rules, events = activity.codes.get(dim.RULE), int(activity.events.sum())
        hits = 0 if rules is None else int(activity.events[rules >= 0].sum())
        self._steps.append((now_s, events, hits))
        while now_s - self._steps[0][0] >= _SPANS_S[-1]:
            self._steps.popleft()
        self._totals = None
        return events

    def crowd(self, own_events: Floats, busiest_hour: int) -> Floats:
        """By entity: how many times busier than that hour the others are, and at least 1.

        `own_events` are those of its last 5 minutes and of its last hour.
        """
        if not busiest_hour:
            return np.ones(len(own_events))
        hourly = (self._by_span()[:, 0] - own_events) * (3600 / _SPANS_S)
        crowd: Floats = np.maximum(hourly.max(axis=1) / busiest_hour, 1)
        return crowd

    def others_hit_rules(self, own_events: Floats, own_hits: Floats) -> Mask:
        """By entity, given its last 5 minutes: whether rules flag everyone, as after a deploy."""
        events, hits = self._by_span()[0]
        found: Mask = hits - own_hits > _COMMON_HITS * (events - own_events)
        return found

    def to_array(self) -> Indexes:
        return np.array(self._steps, np.int64).reshape(-1, 3)

    def restore(self, array: Indexes) -> None:
        self._steps = deque(map(tuple, array.tolist()))

    def _by_span(self) -> Indexes:
        if self._totals is None:
            steps = self.to_array()
            self._totals = (steps[-1, 0] - steps[:, 0] < _SPANS_S[:, None]).dot(steps[:, 1:])
        return self._totals
