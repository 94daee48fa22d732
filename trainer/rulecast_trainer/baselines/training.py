"""`BaselineTrainer`: from events to roles, a baseline and limits, a stretch of time at a time."""

import math
from collections.abc import Sequence
from typing import Any

from rulecast_stream.columns.columns import Columns
from rulecast_stream.config.roles import NO_ROLES
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, MILLISECOND, MINUTE_MS
from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.detectors.baseline import BaselineDocument
from rulecast_stream.detectors.learned import Learned
from rulecast_stream.incidents.exclusions import NO_EXCLUSIONS, Exclusions
from rulecast_stream.rules.document import Document
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import Layout
from rulecast_trainer.baselines.jobs import ROLE_SAMPLE_ROWS, count_activity, sample_events
from rulecast_trainer.baselines.learner_state import LearnerCheckpoints, LearnerState
from rulecast_trainer.baselines.role_choice import RoleChoice, choose_roles
from rulecast_trainer.baselines.schedule import next_training_ms
from rulecast_trainer.baselines.size_limit import fitted
from rulecast_trainer.baselines.warm_up import warming_up

HISTORY_MS = 15 * DAY_MS  # How far back a new start reads. No learner remembers more.

_SETTLED_EVENTS = 1000  # Roles that were found in fewer may still give way to better fields.
_FLOOD_FACTOR = 2  # Of the average rate. A daily peak may pass it too, which does no harm.
_STRETCH_ROWS = 1_000_000  # The rows of totals that one scan should give.
_FIRST_STRETCH_MS, _LONGEST_STRETCH_MS = 5 * MINUTE_MS, DAY_MS


class BaselineTrainer:
    """`train` does it all over stored events. Who has the totals calls its steps instead.

    It never reads the clock. `role_wait_ms` spaces out role recognition once history is long.
    `previous` gives the roles to start from.
    """

    def __init__(
        self,
        settings: Settings,
        longest_wait_ms: int | None = None,
        *,
        role_wait_ms: int = 0,
        topics: Sequence[str] | None = None,
        finds_time: bool = True,
        previous: BaselineDocument | None = None,
    ) -> None:
        self._settings, self._topics, self._finds_time = settings, topics, finds_time
        self._longest_wait_ms = longest_wait_ms or settings.trainer.interval // MILLISECOND
        self._role_wait_ms = role_wait_ms
        self._choice = RoleChoice(previous.found_roles if previous else NO_ROLES)
        self._is_settled = bool(previous and previous.events >= _SETTLED_EVENTS)
        self._recognised_ms, self._recognised_events = 0, 0
        self._events_per_ms = previous.events_per_ms if previous else 0.0
        self._exclusions = NO_EXCLUSIONS  # Under which the learners were given their totals.
        self._stretch_ms = _FIRST_STRETCH_MS
        self.layout = Layout.of(settings, self._choice.roles)
        self._state, self._checkpoints = LearnerState(settings, self.layout), LearnerCheckpoints()
        self.learned = Learned()
        self.due_ms = 0

    @property
    def until_ms(self) -> int:
        """The end of what the learners hold."""
        return self._state.until_ms or 0

    def train(
        self,
        source: JobSource,
        first_ms: int,
        until_ms: int,
        exclusions: Exclusions = NO_EXCLUSIONS,
        rules: Sequence[Document] = (),
        max_events: float = math.inf,
    ) -> Learned:
        """Learn from the whole steps up to `until_ms`, reading only what is new or has changed.

        Past `max_events` it stops short, as `until_ms` then shows, and the next call goes on.
        """
        self.recognise_stored(source, first_ms, until_ms)
        step_ms, secrets = self.layout.step_ms, self._settings.secrets
        until_ms -= until_ms % step_ms
        since_ms = self.resume(exclusions, first_ms, until_ms)
        max_events += self._state.events
        while since_ms < until_ms and self._state.events < max_events:
            self._checkpoints.save(self._state, until_ms)
            period = Period(since_ms, min(since_ms + self._stretch_ms, until_ms))
            scope = Scope((), self._topics, period, exclusions=exclusions.within(*period))
            activity = count_activity(source, scope, self.layout, rules, secrets)
            self.add(activity, period.until_ms, scope.exclusions.gaps)
            # Traffic can be far busier an hour on, so a stretch grows only so fast.
            length_ms = period.until_ms - since_ms
            fitting_ms = length_ms * _STRETCH_ROWS // max(len(activity), 1)
            fitting_ms = min(fitting_ms, max(4 * length_ms, self._stretch_ms), _LONGEST_STRETCH_MS)
            self._stretch_ms = max(fitting_ms - fitting_ms % step_ms, step_ms)
            since_ms = period.until_ms
        return self.learn(rules)

    def recognise_stored(self, source: JobSource, first_ms: int, until_ms: int) -> None:
        """Recognise roles in a sample of the latest events, if that is due."""
        state = self._state
        has_grown = state.events >= 1.5 * self._recognised_events
        if not has_grown and until_ms - self._recognised_ms < self._role_wait_ms:
            return
        usual_rate = self._events_per_ms
        span_ms = int(2 * ROLE_SAMPLE_ROWS / usual_rate) + 1 if usual_rate else DAY_MS
        period = Period(max(until_ms - span_ms, first_ms), until_ms)
        columns, events = sample_events(
            source, Scope((), self._topics, period), self._settings.secrets
        )
        if columns.rows:
            usual_events = usual_rate * (until_ms - period.since_ms)
            self.recognise(columns, is_flood=0 < _FLOOD_FACTOR * usual_events < events)
            self._recognised_ms, self._recognised_events = until_ms, state.events

    def recognise(self, columns: Columns, *, is_flood: bool = False) -> bool:
        """Take events with all their fields. True if the layout changed, and learning restarts."""
        self._choice = choose_roles(
            columns,
            self._settings,
            self._choice.roles,
            is_settled=self._is_settled,
            is_flood=is_flood,
            finds_time=self._finds_time,
        )
        self._is_settled |= max(columns.rows, self._state.events) >= _SETTLED_EVENTS
        layout, before = Layout.of(self._settings, self._choice.roles), self.layout
        self.layout = layout
        if layout != before:
            self._state = LearnerState(self._settings, layout)
            self._checkpoints = LearnerCheckpoints()
        if layout != before or self.learned.baseline is None:
            self.learned = Learned(self._document(), (), self.learned.rules)
        return layout != before

    def resume(self, exclusions: Exclusions, first_ms: int, until_ms: int) -> int:
        """Where the next `add` must start, so that all of history is learned under `exclusions`."""
        first_ms = max(first_ms, until_ms - HISTORY_MS)
        first_ms -= first_ms % self.layout.step_ms
        if (learned_ms := self._state.until_ms) is not None:
            changed_ms = exclusions.first_difference(self._exclusions, first_ms, learned_ms)
            if changed_ms is not None:
                self.rewind(changed_ms)
        self._exclusions = exclusions
        self._checkpoints.save(self._state, until_ms)
        return max(self.until_ms, first_ms)

    def rewind(self, time_ms: int) -> None:
        """Forget what was learned from this time on, and perhaps more."""
        if time_ms < self.until_ms:
            restored = self._checkpoints.restore(time_ms)
            self._state = restored or LearnerState(self._settings, self.layout)

    def add(self, activity: Activity, until_ms: int, gaps: Sequence[tuple[int, int]] = ()) -> None:
        """The next whole steps, up to `until_ms`, without incidents' events."""
        self._state.add(activity, until_ms, gaps)

    def learn(self, rules: Sequence[Document] = ()) -> Learned:
        state, until_ms = self._state, self.until_ms
        first_ms = until_ms if state.first_ms is None else state.first_ms
        self.due_ms = next_training_ms(first_ms, until_ms, self._longest_wait_ms)
        if self.learned.baseline is None and not state.events:
            return self.learned
        entities, limits = (state.entities.learn(until_ms) if state.events else None) or (None, ())
        baseline = self._document(
            since_ms=first_ms,
            until_ms=until_ms,
            events=state.events,
            entities=entities,
            surges=state.surges.learn(until_ms) if state.events else None,
        )
        self._events_per_ms = baseline.events_per_ms
        self.learned = Learned.of(baseline, [*limits, *rules])
        return self.learned

    def _document(self, **learned: Any) -> BaselineDocument:
        chosen = tuple(sorted(self._settings.fields.model_fields_set))
        roles, notes = self.layout.roles, self._choice.notes
        document = BaselineDocument(roles=roles, chosen=chosen, notes=notes, **learned)
        waits = warming_up(document, self._settings, self.layout)
        return fitted(document.model_copy(update={"warming_up": tuple(waits)}))
