"""The watcher's loop and the trainer's, in event time, over one span of sorted events."""

from collections.abc import Callable, Sequence

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, HOUR_MS, MILLISECOND, MINUTE_MS
from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.sorted_events import SortedBatch, SortedEvents, SortedSpan
from rulecast_stream.detectors.entities.detector import EntityDetector
from rulecast_stream.detectors.learned import Learned, with_own_rules
from rulecast_stream.incidents.engine import IncidentEngine
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.incidents.series_findings import finding_of_alert
from rulecast_stream.rules.document import Document
from rulecast_stream.windows.activity import NO_ACTIVITY, Activity
from rulecast_stream.windows.activity_counter import ActivityCounter
from rulecast_trainer.detection.counting import count_steps
from rulecast_trainer.detection.retraining import Learning
from rulecast_trainer.detection.series import WalkedSeries
from rulecast_trainer.release.known_incidents import KnownIncident, exclusions_of

_MAX_JUDGED_SILENCE_MS = 6 * HOUR_MS


class SpanWalk:
    """Each step is judged by what was learned before it."""

    def __init__(
        self,
        events: SortedEvents,
        span: SortedSpan,
        settings: Settings,
        learning: Learning,
        own_rules: Sequence[Document],
        series: Sequence[WalkedSeries],
    ) -> None:
        self.incidents: dict[str, IncidentRecord] = {}  # The last state of each.
        self.learned = Learned()
        self.series = series
        self._events, self._settings = events, settings
        self._learning, self._own_rules = learning, own_rules
        self._entities, self._engine = EntityDetector(settings), IncidentEngine(settings)
        self._step_ms = step_ms = settings.incidents.step_ms
        self._first_ms = span.first_ms - span.first_ms % step_ms
        self._last_ms = span.last_ms - span.last_ms % step_ms
        self._next_ms = self._first_ms  # The first step that is not closed.
        self._silence_end_ms = self._first_ms  # Empty steps from here on are skipped.
        self._judged = 0

    def run(self, on_progress: Callable[[int, int], None]) -> None:
        """`on_progress` is given the time reached, and the number of events judged."""
        at_ms, end_ms = self._first_ms, self._last_ms + self._step_ms
        while at_ms < end_ms:
            self._retrain(at_ms)
            due_ms = min([self._learning.due_ms, *(each.due_ms for each in self.series)])
            period = Period(at_ms, min(due_ms + -due_ms % self._step_ms, end_ms))
            counter = self._use(with_own_rules(self._learning.learned, self._own_rules))
            for totals, at_ms in count_steps(self._events, period, counter, self._add_to_series):
                for start_ms, activity in totals.by_step():
                    self._close_step_with_events(start_ms, activity)
                self._close_empty_steps(at_ms)
                on_progress(at_ms, self._judged)
        self.incidents |= {each.id: each for each in self._engine.finish()}

    def _retrain(self, now_ms: int) -> None:
        known = list(map(KnownIncident, self.incidents.values()))
        if now_ms >= self._learning.due_ms:
            self._learning.retrain(now_ms, known)
        for series in self.series:
            if now_ms >= series.due_ms:
                series.retrain(self._events, now_ms, exclusions_of(known, self._settings.secrets))

    def _use(self, learned: Learned) -> ActivityCounter:
        self.learned, layout = learned, learned.layout(self._settings)
        self._entities.use(layout, learned.entities, learned.limits)
        self._engine.use(learned)
        return ActivityCounter(layout, learned.rules, self._settings.secrets)

    def _add_to_series(self, part: SortedBatch) -> None:
        for series in self.series:
            series.add(part)

    def _close_step_with_events(self, start_ms: int, activity: Activity) -> None:
        self._close_empty_steps(start_ms)
        if self._next_ms < start_ms:  # So that a long silence ends when it did.
            self._close_step(start_ms - self._step_ms, NO_ACTIVITY)
        self._close_step(start_ms, activity)
        self._judged += int(activity.events.sum())
        # A minute for each event of a day: the fewer events, the less a silence can mean.
        daily = self._judged * DAY_MS // max(self._next_ms - self._first_ms, DAY_MS)
        calm_ms = self._settings.incidents.resolve_after // MILLISECOND
        silence_ms = calm_ms + min(daily * MINUTE_MS, _MAX_JUDGED_SILENCE_MS)
        self._silence_end_ms = self._next_ms + silence_ms

    def _close_empty_steps(self, until_ms: int) -> None:
        """Only the start of a gap, unless a series' window may end anywhere in it."""
        until_ms = until_ms if self.series else min(until_ms, self._silence_end_ms)
        for start_ms in range(self._next_ms, until_ms, self._step_ms):
            self._close_step(start_ms, NO_ACTIVITY)

    def _close_step(self, start_ms: int, activity: Activity) -> None:
        self._next_ms = start_ms + self._step_ms
        # The data may begin and end anywhere within a step, so those two are never a drop.
        is_complete = self._first_ms < start_ms < self._last_ms
        alerts = [
            finding_of_alert(alert, series.settings)
            for series in self.series
            for alert in series.close_windows(min(self._next_ms, self._last_ms))
        ]
        results = [self._entities.check(start_ms, activity)]
        for record in self._engine.close_step(start_ms, activity, results, alerts, is_complete):
            self.incidents[record.id] = record
