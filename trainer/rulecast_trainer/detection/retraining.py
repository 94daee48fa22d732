"""What the trainer would have published at each moment of a walk over stored events."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import HOUR_MS, MILLISECOND
from rulecast_stream.datasets.projection import ALL_TIME, Period
from rulecast_stream.datasets.sorted_events import SortedEvents, SortedSpan
from rulecast_stream.detectors.learned import Learned
from rulecast_trainer.baselines.schedule import next_training_ms
from rulecast_trainer.baselines.training import BaselineTrainer
from rulecast_trainer.detection.event_rules import EventRuleTrainer
from rulecast_trainer.release.known_incidents import KnownIncident, exclusions_of

_LONGEST_WAIT_MS = 6 * HOUR_MS  # Unless the settings give `trainer.interval`.
_ROLE_WAIT_MS = 12 * HOUR_MS
_FIRST_EVENTS = 100  # The first roles are recognised from these, and the rest of their step.


class Learning(Protocol):
    learned: Learned
    due_ms: int

    def retrain(self, until_ms: int, incidents: Sequence[KnownIncident]) -> None:
        """Learn from the events before `until_ms`, and set `due_ms` later than that."""


class FixedLearning:
    def __init__(self, learned: Learned) -> None:
        self.learned, self.due_ms = learned, ALL_TIME.until_ms

    def retrain(self, until_ms: int, incidents: Sequence[KnownIncident]) -> None:
        """It is never due."""


class ScheduledLearning:
    """The live trainer's work, on a sparser schedule."""

    def __init__(self, events: SortedEvents, span: SortedSpan, settings: Settings) -> None:
        self._events, self._rules = events, EventRuleTrainer(settings)
        self._secrets = settings.secrets
        self._step_ms = step_ms = settings.incidents.step_ms
        self._first_ms = span.first_ms - span.first_ms % step_ms
        is_given = "interval" in settings.trainer.model_fields_set
        wait_ms = settings.trainer.interval // MILLISECOND if is_given else _LONGEST_WAIT_MS
        self._wait_ms = wait_ms
        self._trainer = BaselineTrainer(settings, wait_ms, role_wait_ms=_ROLE_WAIT_MS)
        first = next(events.read(Period(span.first_ms, span.last_ms + 1)))
        times_ms = np.sort(np.concatenate([part.times_ms for part in first]))
        self.due_ms = (int(times_ms[:_FIRST_EVENTS][-1]) // step_ms + 1) * step_ms
        source = events.view(Period(self._first_ms, self.due_ms))
        self._trainer.recognise_stored(source, self._first_ms, self.due_ms)
        self.learned = self._trainer.learned

    def retrain(self, until_ms: int, incidents: Sequence[KnownIncident]) -> None:
        history = Period(self._first_ms, until_ms)
        rules = self._rules.train(self._events, history, incidents)
        exclusions = exclusions_of(incidents, self._secrets)
        self.learned = self._trainer.train(self._events.view(history), *history, exclusions, rules)
        self.due_ms = max(self._trainer.due_ms, until_ms + self._step_ms)
        if self.learned.baseline and not self.learned.baseline.events:
            # All events so far are incidents', and the trainer would try again every minute.
            self.due_ms = next_training_ms(self._first_ms, until_ms, self._wait_ms)
