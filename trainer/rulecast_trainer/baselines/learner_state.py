"""Both learners at one moment of history, and checkpoints to which they can go back."""

from collections.abc import Sequence
from copy import deepcopy

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import HOUR_MS
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import Layout
from rulecast_trainer.baselines.entity_learner import EntityLearner
from rulecast_trainer.baselines.surge_learner import SurgeLearner

# One checkpoint is kept for each of these ages. Going back further starts again.
_AGES_MS = [hours * HOUR_MS for hours in (1, 3, 9, 27, 81)]


class LearnerState:
    def __init__(self, settings: Settings, layout: Layout) -> None:
        self._settings, self.layout = settings, layout
        self.entities = EntityLearner(settings, layout)
        self.surges = SurgeLearner(settings, layout)
        self.first_ms: int | None = None  # Of the first step with events.
        self.until_ms: int | None = None
        self.events = 0

    def add(self, activity: Activity, until_ms: int, gaps: Sequence[tuple[int, int]]) -> None:
        self.entities.add(activity, gaps)
        self.surges.add(activity, gaps)
        if self.first_ms is None and len(activity):
            self.first_ms = int(activity.starts_ms.min())
        self.until_ms = until_ms
        self.events += int(activity.events.sum())

    def copy(self) -> "LearnerState":
        return deepcopy(self, {id(each): each for each in (self._settings, self.layout)})


class LearnerCheckpoints:
    def __init__(self) -> None:
        self._states: dict[int, LearnerState] = {}  # By their `until_ms`, the oldest first.

    def save(self, state: LearnerState, now_ms: int) -> None:
        """Keeps a copy, unless an older one is of about the same age."""
        if state.until_ms is None:
            return
        by_age: dict[int, int] = {}
        for until_ms in (*self._states, state.until_ms):
            if now_ms - until_ms <= _AGES_MS[-1]:
                by_age.setdefault(sum(now_ms - until_ms > age for age in _AGES_MS), until_ms)
        self._states = {each: self._states.get(each) or state.copy() for each in by_age.values()}

    def restore(self, time_ms: int) -> LearnerState | None:
        """The latest that has learned nothing from `time_ms` on. Later ones are dropped."""
        self._states = {each: state for each, state in self._states.items() if each <= time_ms}
        return self._states[max(self._states)].copy() if self._states else None
