"""`EntityLearner`: limits for each kind of entity, from the peaks in its history."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import HOUR_MS
from rulecast_stream.detectors.entities.baseline import EntityBaseline
from rulecast_stream.detectors.entities.kinds import kinds_of
from rulecast_stream.detectors.entities.limits import limits_document
from rulecast_stream.detectors.entities.marks import MarkSenders, rare_marks
from rulecast_stream.detectors.entities.profiler import Profiler
from rulecast_stream.detectors.entities.rows import RowEncoder
from rulecast_stream.rules.document import Document
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import Layout
from rulecast_trainer.baselines.entity_history import EntityHistory

HISTORY_HOURS = 14 * 24
MIN_HOURS = 6

_ENOUGH_HOURS = 7 * 24  # With fewer, limits are wider.


class EntityLearner:
    """It builds the same profiles as the detector. How the stretches are cut changes nothing."""

    def __init__(self, settings: Settings, layout: Layout) -> None:
        kinds = [each for each in kinds_of(settings, layout) if each.dimension in layout.field_of]
        self._encoder = RowEncoder(kinds, layout)
        self._histories = [
            EntityHistory(Profiler(kind, self._encoder.plan(kind))) for kind in kinds
        ]
        self._layout, self._senders = layout, MarkSenders()
        self._events: Counter[int] = Counter()  # By hour.
        self._rare_marks = 0

    def add(self, activity: Activity, gaps: Sequence[tuple[int, int]] = ()) -> None:
        """Add the next whole steps. Only peaks are learned, so `gaps` in volume do no harm."""
        order = np.argsort(activity.starts_ms, kind="stable")
        hours, firsts = np.unique(activity.starts_ms[order] // HOUR_MS, return_index=True)
        for hour, rows in zip(hours.tolist(), np.split(order, firsts[1:]), strict=False):
            self._add_hour(hour, activity.take(rows))

    def learn(self, until_ms: int) -> tuple[EntityBaseline, list[Document]] | None:
        """None until `MIN_HOURS` have had events."""
        since_hour = until_ms // HOUR_MS - HISTORY_HOURS
        events = {hour: count for hour, count in self._events.items() if hour >= since_hour}
        if len(events) < MIN_HOURS:
            return None
        history_ms = (max(events) + 1 - min(events)) * HOUR_MS
        caution = (48 / min(len(events), _ENOUGH_HOURS)) ** 0.3
        kinds, limits = {}, []
        for history in self._histories:
            if learned := history.learn(history_ms, caution):
                kinds[history.kind.name] = learned
                limits.append(limits_document(history.kind, learned.usual, caution))
        baseline = EntityBaseline(
            history_ms=history_ms,
            busiest_hour=max(events.values()),
            common_marks=self._senders.common(since_hour),
            kinds=kinds,
        )
        return baseline, limits

    def _add_hour(self, hour: int, activity: Activity) -> None:
        if self._events and hour not in self._events:
            since_hour = hour - HISTORY_HOURS
            self._events = Counter({at: n for at, n in self._events.items() if at >= since_hour})
            history_ms = (hour - min(self._events, default=hour)) * HOUR_MS
            self._rare_marks = rare_marks(self._senders.common(since_hour), history_ms)
            for history in self._histories:
                history.forget(since_hour)
        self._events[hour] += int(activity.events.sum())
        self._senders.add(activity, hour)
        table = self._encoder.encode(activity, self._rare_marks)
        for history in self._histories:
            history.add(hour, activity, table)
