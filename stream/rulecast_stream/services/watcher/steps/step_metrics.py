"""The leader's metrics of steps, entities and incidents."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from rulecast_stream.core.time import now_ms, to_iso
from rulecast_stream.detectors.entities.result import EntityResult
from rulecast_stream.detectors.finding import SEVERITIES
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.watcher.steps.log_entries import Incomplete
from rulecast_stream.services.watcher.steps.totals_log import ClosedStep, LateEvents

log = logging.getLogger(__name__)

_LOG_EVERY_SECONDS = 60


class StepMetrics:
    def __init__(self, step_ms: int, metrics: WatcherMetrics) -> None:
        self._step = f"{step_ms / 1000:g}s"
        self._metrics = metrics
        self._next_log_at = 0.0
        for counter, labels in (
            (metrics.steps, ("complete", *get_args(Incomplete))),
            (metrics.opened_incidents, SEVERITIES),
            (metrics.uncounted_events, ("late", "future")),
        ):
            for label in labels:  # From zero, so that the first rise is seen as one.
                counter.labels(label)

    def record_step(self, step: ClosedStep, results: Sequence[EntityResult]) -> None:
        metrics, tracked = self._metrics, Counter[str]()
        metrics.steps.labels(step.incomplete or "complete").inc()
        metrics.coarsened_rows.inc(step.coarsened_rows)
        for result in results:
            tracked.update(result.tracked)
            for entity, evicted in result.evicted.items():
                metrics.evicted_entities.labels(entity).inc(evicted)
        for entity, count in tracked.items():
            metrics.tracked_entities.labels(entity).set(count)
            metrics.evicted_entities.labels(entity)

    def count_opened(self, record: IncidentRecord) -> None:
        self._metrics.opened_incidents.labels(record.severity).inc()

    def count_late(self, late: LateEvents) -> None:
        self._metrics.uncounted_events.labels("late").inc(late.events)
        if time.monotonic() >= self._next_log_at:
            self._next_log_at = time.monotonic() + _LOG_EVERY_SECONDS
            log.warning(
                "Events came for the step of %s after it had closed; see 'incidents.grace'",
                to_iso(late.start_ms),
            )

    def set_progress(self, closed_ms: int, open_incidents: Iterable[IncidentRecord]) -> None:
        metrics, counts = self._metrics, Counter(each.severity for each in open_incidents)
        for severity in SEVERITIES:
            metrics.active_incidents.labels(severity).set(counts[severity])
        if closed_ms:
            metrics.step_closed_at.labels(self._step).set(closed_ms / 1000)
            metrics.step_lag.labels(self._step).set_function(lambda: (now_ms() - closed_ms) / 1000)

    def clear(self) -> None:
        """Remove the gauges, since the next leader exports them."""
        metrics = self._metrics
        for gauge in (
            metrics.active_incidents,
            metrics.step_closed_at,
            metrics.step_lag,
            metrics.tracked_entities,
        ):
            gauge.clear()
