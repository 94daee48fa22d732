"""How many stored events each step has, which tells when events were added to the past."""

from collections import Counter

import numpy as np

from rulecast_stream.core.time import HOUR_MS
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.scope import Scope

StepCounts = Counter[int]  # By the step's start.

# Fewer late events than either of these are not worth learning an hour, and all after it, again.
_LATE_SHARE, _LATE_EVENTS = 0.02, 10
_STRAY_SHARE = 0.001


class StepCountJob:
    def __init__(self, scope: Scope, step_ms: int) -> None:
        self.projection = scope.projection
        self._scope, self._step_ms = scope, step_ms

    def start(self) -> StepCounts:
        return Counter()

    def add(self, counts: StepCounts, batch: EventBatch) -> StepCounts:
        if batch.times_ms is not None:
            times_ms = batch.times_ms[self._scope.rows(batch) & (batch.times_ms >= 0)]
            starts_ms, events = np.unique(times_ms - times_ms % self._step_ms, return_counts=True)
            counts.update(dict(zip(starts_ms.tolist(), events.tolist(), strict=True)))
        return counts

    def merge(self, earlier: StepCounts, later: StepCounts) -> StepCounts:
        earlier.update(later)
        return earlier


def first_step_ms(counts: StepCounts) -> int:
    """A few events with a wrong clock must not pass for days of silence."""
    starts_ms = sorted(counts)
    before = np.cumsum([counts[each] for each in starts_ms])
    for index in range(int(before.searchsorted(_STRAY_SHARE * before[-1], "right")), 0, -1):
        if starts_ms[index] - starts_ms[index - 1] > HOUR_MS:
            return starts_ms[index]
    return starts_ms[0]


def first_late_ms(learned: StepCounts, counts: StepCounts, until_ms: int) -> int | None:
    """The start of the first hour that has gained many events before `until_ms`, if any has."""
    before, now = Counter[int](), Counter[int]()
    for start_ms, events in counts.items():
        if start_ms < until_ms:
            before[start_ms - start_ms % HOUR_MS] += learned[start_ms]
            now[start_ms - start_ms % HOUR_MS] += events
    grown = (
        hour
        for hour in now
        if now[hour] - before[hour] >= max(_LATE_SHARE * now[hour], _LATE_EVENTS)
    )
    return min(grown, default=None)
