"""Counting unreadable events, with rate-limited logging."""

import logging
import time
from collections.abc import Mapping

from prometheus_client import Counter

from rulecast_stream.columns.limits import TOO_LARGE
from rulecast_stream.core.errors import InvalidEvent
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.messages import Position
from rulecast_stream.kafka.schema_registry import FRAMING_CAUSE, rejection_cause

log = logging.getLogger(__name__)

_CAUSES = ("invalid_json", "not_an_object", TOO_LARGE, FRAMING_CAUSE)
_LOG_EVERY_SECONDS = 10
_MIN_SAMPLE_EVENTS = 50
_NEARLY_ALL = 0.9


class RejectedEvents:
    def __init__(self, counter: Counter, action: str) -> None:
        self._counter = counter
        for cause in _CAUSES:  # Export zeros, or Prometheus' rate() misses the first increase.
            counter.labels(cause)
        self._action = action
        self._total = 0
        self._recent_events = self._recent_rejects = 0
        self._next_log_at = {logging.WARNING: 0.0, logging.ERROR: 0.0}

    def record(
        self, batch: MessageBatch, rejected: Mapping[int, InvalidEvent]
    ) -> dict[int, InvalidEvent]:
        """Call it for every batch. Returns each rejected row's exact cause."""
        causes = {row: rejection_cause(batch, row, error) for row, error in rejected.items()}
        for error in causes.values():
            self._counter.labels(error.cause).inc()
        self._total += len(causes)
        self._recent_events += len(batch)
        self._recent_rejects += len(causes)
        if causes:
            row, error = next(iter(causes.items()))
            position = Position.from_message(batch.messages[row])
            self._log(
                logging.WARNING,
                f"Event {position} was {self._action}: {error} ({self._total} so far)",
            )
            if self._recent_rejects >= max(self._recent_events, _MIN_SAMPLE_EVENTS) * _NEARLY_ALL:
                self._log(
                    logging.ERROR,
                    f"Nearly every event is unreadable: {self._recent_rejects} of the last "
                    f"{self._recent_events}, such as {position}: {error}",
                )
        if self._recent_events >= _MIN_SAMPLE_EVENTS:
            self._recent_events = self._recent_rejects = 0
        return causes

    def _log(self, level: int, message: str) -> None:
        if (now := time.monotonic()) >= self._next_log_at[level]:
            self._next_log_at[level] = now + _LOG_EVERY_SECONDS
            log.log(level, "%s", message)
