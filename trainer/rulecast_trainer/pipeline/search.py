"""Reading the whole window again, for a budget so small that a sample holds too few anomalies.

One pass finds the teacher's cut, the events around it and those that would trip a guard. Another
measures the finished rules on the held-out events.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rulecast_stream.columns.columns import Columns, Floats, Indexes, Mask
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import Period, Projection
from rulecast_stream.datasets.scans.jobs import Steps, scanned
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.datasets.times import TimeReader
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_trainer.evaluation.fidelity import AMPLE_ANOMALIES, Agreement, AgreementJob
from rulecast_trainer.features.encoding import Feature, encode
from rulecast_trainer.pipeline.budget import ScoreThreshold, rows_needed
from rulecast_trainer.pipeline.window import HELD_OUT_SHARE, TrainingWindow
from rulecast_trainer.teachers.built_in import BuiltInTeacher
from rulecast_trainer.teachers.teacher import Model, Teacher

_FEW_ANOMALIES = 150  # A sample with fewer calls for a sweep.
_TOP_ROWS = 20_000
_SCREEN_ROWS = 1000  # So many of the highest pass the screen, and so will nearly any like them.
_MAX_TRIPPING_ROWS = 50_000


@dataclass
class SearchResult:
    rows: Floats  # The highest-scoring of the events that are not held out, encoded.
    scores: Floats
    floor: float  # No row that scores this or less is kept.
    taught: int = 0  # How many events the rows are the highest of.
    tripping: list[Columns] = field(default_factory=list)  # They tripped a guard, held out or not.

    def cut(self, rate: float) -> ScoreThreshold:
        return ScoreThreshold.at_rate(self.scores, rate, self.taught)

    def joined_with(self, rows: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Add a sample's ordinary rows and their scores; its highest are among ours already."""
        below = scores < self.scores.min()
        return np.concatenate([rows[below], self.rows]), np.concatenate(
            [scores[below], self.scores]
        )

    def keep(self, rows: Floats, scores: Floats, taught: int) -> None:
        self.taught += taught
        self.rows = np.concatenate([self.rows, rows[scores > self.floor]])
        self.scores = np.concatenate([self.scores, scores[scores > self.floor]])
        if len(self.scores) > _TOP_ROWS:
            top = np.sort(np.argsort(-self.scores, kind="stable")[:_TOP_ROWS])
            self.rows, self.scores = self.rows[top], self.scores[top]
            self.floor = self.scores.min()

    def trip(self, events: Columns) -> None:
        if (room := _MAX_TRIPPING_ROWS - sum(each.rows for each in self.tripping)) > 0:
            self.tripping.append(events.take(np.arange(min(room, events.rows))))


@dataclass(frozen=True)
class WindowSearch:
    """A `RowSelector` of the window's events, the same on every pass: those that are held out."""

    scope: Scope
    share: float
    rows_read: float
    seed: int
    time_field: str | None
    times: TimeReader
    held_out_from_ms: int | None

    @property
    def needs(self) -> Projection:
        return replace(self.scope.needs, soon=[self.time_field] if self.time_field else [])

    def rows(self, batch: EventBatch) -> Mask:
        chosen, held_out = self.split(batch)
        return chosen & held_out

    def split(self, batch: EventBatch) -> tuple[Mask, Mask]:
        """The chosen rows, and those that are held out."""
        chosen = self.scope.rows(batch) & (batch.random_keys(self.seed, "sweep") < self.share)
        times_ms: Indexes | None = batch.times_ms
        if times_ms is None and self.time_field:
            times_ms = batch.read_times(self.time_field, self.times.blank())
            chosen &= self.scope.outside_incidents(times_ms)
        if times_ms is None or self.held_out_from_ms is None:
            return chosen, batch.random_keys(self.seed, "held out") < HELD_OUT_SHARE
        return chosen, times_ms >= self.held_out_from_ms

    def search(
        self,
        features: Sequence[Feature],
        model: Model,
        guards: Document,
        rows: Floats,
        scores: Floats,
    ) -> Steps[SearchResult]:
        """`rows` and `scores` are the sample's that are not held out."""
        # They tell how high the top is, so that no part need send rows far below it.
        top_share = 2 * _TOP_ROWS / (self.rows_read * (1 - HELD_OUT_SHARE))
        ranked = np.argsort(-scores)
        top = ranked[: int(top_share * len(scores)) + 10]
        floor, screened = np.nextafter(scores[top[-1]], -np.inf), model
        if isinstance(model, BuiltInTeacher):
            screened = model.screened(rows[ranked[: max(len(top), _SCREEN_ROWS)]])
        del rows  # Other models wait for this scan too, and memory must hold all that they keep.
        job = _SearchJob(self, features, screened, Evaluator(guards), floor)
        swept = yield from scanned(job)
        if len(swept.scores) < min(2 * AMPLE_ANOMALIES, swept.taught):  # The sample misled.
            swept = yield from scanned(replace(job, model=model, floor=-np.inf))
        return swept

    def agreement(self, teacher: Teacher, document: Document) -> Steps[Agreement]:
        period = self.scope.period.within(Period(self.held_out_from_ms or 0))
        latest = replace(self, scope=replace(self.scope, period=period))
        return scanned(AgreementJob(teacher, document, latest))


@dataclass(frozen=True)
class _SearchJob:
    sweep: WindowSearch
    features: Sequence[Feature]
    model: Model
    tripwire: Evaluator
    floor: float

    @property
    def needs(self) -> Projection:
        return replace(self.sweep.needs, also=self._fields)

    def start(self) -> SearchResult:
        return SearchResult(np.empty((0, len(self.features))), np.empty(0), self.floor)

    def add(self, swept: SearchResult, batch: EventBatch) -> SearchResult:
        chosen, held_out = self.sweep.split(batch)
        for rows, columns in batch.blocks(np.flatnonzero(chosen), self._fields):
            if len(trips := np.flatnonzero(self.tripwire.evaluate(columns).flagged)):
                swept.trip(columns.take(trips, self.tripwire.fields))
            if not held_out[rows].all():
                encoded = encode(self.features, columns)[~held_out[rows]]
                swept.keep(encoded, self.model.score(encoded), len(encoded))
        return swept

    def merge(self, swept: SearchResult, later: SearchResult) -> SearchResult:
        swept.keep(later.rows, later.scores, later.taught)
        for events in later.tripping:
            swept.trip(events)
        return swept

    @property
    def _fields(self) -> list[str]:
        return [*(feature.field for feature in self.features), *self.tripwire.fields]


def plan_search(
    scope: Scope, window: TrainingWindow, rate: float, seed: int, *, is_stream: bool
) -> WindowSearch | None:
    """None where the window's sample will do."""
    sampled, needed = window.sampled_rows, rows_needed(rate)
    if is_stream:
        if sampled < needed:
            raise InvalidSettings(
                f"so few alerts take a sample of {needed:,} events, and this one has {sampled:,}; "
                "raise max_rows, or train from a file, which can be read again"
            )
        return None
    would_help = window.total_rows > 2 * sampled and sampled * rate < _FEW_ANOMALIES
    if not would_help and sampled >= needed:
        return None
    share = min(AMPLE_ANOMALIES / (rate * window.total_rows), 1.0)
    time_field = window.time_field if window.has_times else None
    return WindowSearch(
        scope,
        share,
        share * window.total_rows,
        seed,
        time_field,
        window.times,
        window.held_out_from_ms,
    )
