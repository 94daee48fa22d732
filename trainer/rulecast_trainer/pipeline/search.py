"""Scanning the whole window, for an alert rate so low that the sample holds too few anomalies.

One scan finds the teacher's cut, the highest-scoring events and those that guards might flag.
Another measures the finished rules on the held-out events.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import ALL_TIME, Period, Projection
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.datasets.times import TimeReader
from rulecast_stream.rules.document import Document
from rulecast_trainer.evaluation.fidelity import TARGET_ANOMALIES, Agreement, AgreementJob
from rulecast_trainer.features.encoding import Feature, encode
from rulecast_trainer.features.support import burst_support
from rulecast_trainer.pipeline.budget import rows_needed
from rulecast_trainer.pipeline.guards.profile import Profile
from rulecast_trainer.pipeline.window import HELD_OUT_SHARE, TrainingWindow
from rulecast_trainer.teachers.built_in import BuiltInTeacher
from rulecast_trainer.teachers.teacher import Teacher, TeacherModel

_MIN_SAMPLED_ANOMALIES = 150  # With fewer in the sample, the window is searched.
_TOP_ROWS = 20_000
_SCREEN_ROWS = 1000  # The forest's pre-filter is fitted to pass this many top sample rows.


@dataclass
class SearchResult:
    rows: Floats  # The highest-scoring training events, encoded.
    scores: Floats
    events: Floats  # The numbers by which the profiles know them too.
    min_score: float  # Exclusive.
    profiles: list[Profile]
    rows_profiled: int = 0  # Held-out events too.
    rows_scored: int = 0  # All training events, kept or not.

    def combine_with_sample(self, rows: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Add the sample's lower-scoring rows; the search has found its higher ones already."""
        below = scores < self.scores.min()
        rows = np.concatenate([rows[below], self.rows])
        return rows, np.concatenate([scores[below], self.scores])

    def add_rows(self, rows: Floats, scores: Floats, events: Floats, rows_scored: int) -> None:
        self.rows_scored += rows_scored
        kept = scores > self.min_score
        self.rows = np.concatenate([self.rows, rows[kept]])
        self.scores = np.concatenate([self.scores, scores[kept]])
        self.events = np.concatenate([self.events, events[kept]])
        if len(self.scores) > _TOP_ROWS:
            top = np.sort(np.argsort(-self.scores, kind="stable")[:_TOP_ROWS])
            self.rows, self.scores, self.events = self.rows[top], self.scores[top], self.events[top]
            self.min_score = self.scores.min()


@dataclass(frozen=True)
class WindowSearch:
    """A repeatable subset of the window's events. As a `RowSelector`, its held-out rows."""

    scope: Scope
    share: float
    rows_read: float
    rate: float
    seed: int
    time_field: str | None
    times: TimeReader
    held_out: Period | None  # None for random events.

    @property
    def projection(self) -> Projection:
        projection, times = self.scope.projection, filter(None, [self.time_field])
        return replace(projection, eager_fields=[*projection.eager_fields, *times])

    def rows(self, batch: EventBatch) -> Mask:
        selected, held_out, _ = self.split(batch)
        return selected & held_out

    def split(self, batch: EventBatch) -> tuple[Mask, Mask, Floats]:
        """The rows in the subset, those that are held out, and a number that tells each apart.

        Where there are times, that number is the row's time with a random fraction.
        """
        keys = batch.random_keys(self.seed, "sweep")
        selected = self.scope.rows(batch) & (keys < self.share)
        times_ms: Indexes | None = batch.times_ms
        if times_ms is None and self.time_field:
            times_ms = batch.read_times(self.time_field, self.times.for_next_part())
            selected &= self.scope.outside_incidents(times_ms)
        if times_ms is None or self.held_out is None:
            return selected, batch.random_keys(self.seed, "held out") < HELD_OUT_SHARE, keys
        since_ms, until_ms = self.held_out.since_ms, self.held_out.until_ms
        held_out = (times_ms >= since_ms) & (times_ms < until_ms)
        return selected, held_out, times_ms.clip(0) - since_ms + keys

    def make_job(
        self,
        features: Sequence[Feature],
        model: TeacherModel,
        profiles: Sequence[Profile],
        rows: Floats,
        scores: Floats,
    ) -> "SearchJob":
        """`rows` and `scores` are those of the sample's training rows. The job keeps neither."""
        # The sample estimates the lowest score worth keeping, so parts need not send lower ones.
        top_share = 2 * _TOP_ROWS / (self.rows_read * (1 - HELD_OUT_SHARE))
        ranked = np.argsort(-scores)
        top = ranked[: int(top_share * len(scores)) + 10]
        min_score, screened = np.nextafter(scores[top[-1]], -np.inf), model
        if isinstance(model, BuiltInTeacher):
            screened = model.screened(rows[ranked[: max(len(top), _SCREEN_ROWS)]])
        support = burst_support(round(self.rows_read), self.rate)
        emptied = [profile.emptied(support) for profile in profiles]
        return SearchJob(self, features, screened, emptied, min_score)

    def agreement(self, source: JobSource, teacher: Teacher, document: Document) -> Agreement:
        period = self.scope.period.within(self.held_out or ALL_TIME)
        latest = replace(self, scope=replace(self.scope, period=period))
        return source.run(AgreementJob(teacher, document, latest))


def run_search(source: JobSource, job: "SearchJob", model: TeacherModel) -> SearchResult:
    """If the job's minimum score and pre-filter pass too few rows, scan again without them."""
    result = source.run(job)
    if len(result.scores) < min(2 * TARGET_ANOMALIES, result.rows_scored):
        return source.run(replace(job, model=model, min_score=-np.inf))
    return result


@dataclass(frozen=True)
class SearchJob:
    search: WindowSearch
    features: Sequence[Feature]
    model: TeacherModel
    profiles: Sequence[Profile]
    min_score: float

    @property
    def projection(self) -> Projection:
        projection = self.search.projection
        return replace(projection, lazy_fields=[*projection.lazy_fields, *self._fields])

    def start(self) -> SearchResult:
        rows, none = np.empty((0, len(self.features))), np.empty(0)
        return SearchResult(rows, none, none, self.min_score, list(self.profiles))

    def add(self, result: SearchResult, batch: EventBatch) -> SearchResult:
        selected, held_out, keys = self.search.split(batch)
        for rows, columns in batch.blocks(np.flatnonzero(selected), self._fields):
            events, is_training = keys[rows], ~held_out[rows]
            result.profiles = [each.extended(columns, events) for each in result.profiles]
            result.rows_profiled += len(rows)
            if is_training.any():
                encoded = encode(self.features, columns)[is_training]
                scores = self.model.score(encoded)
                result.add_rows(encoded, scores, events[is_training], len(encoded))
        return result

    def merge(self, result: SearchResult, later: SearchResult) -> SearchResult:
        result.add_rows(later.rows, later.scores, later.events, later.rows_scored)
        pairs = zip(result.profiles, later.profiles, strict=True)
        result.profiles = [first.merged(second) for first, second in pairs]
        result.rows_profiled += later.rows_profiled
        return result

    @property
    def _fields(self) -> list[str]:
        profiled = (field for profile in self.profiles for field in profile.fields)
        return list(dict.fromkeys((*(feature.field for feature in self.features), *profiled)))


def plan_search(
    scope: Scope, window: TrainingWindow, rate: float, seed: int, *, is_stream: bool
) -> WindowSearch | None:
    """None if the window's sample is enough."""
    sampled, needed = window.sampled_rows, rows_needed(rate)
    if is_stream:
        if sampled < needed:
            raise InvalidSettings(
                f"so few alerts take a sample of {needed:,} events, and this one has {sampled:,}; "
                "raise max_rows, or train from a file, which can be read again"
            )
        return None
    would_help = window.total_rows > 2 * sampled and sampled * rate < _MIN_SAMPLED_ANOMALIES
    if not would_help and sampled >= needed:
        return None
    share = min(TARGET_ANOMALIES / (rate * window.total_rows), 1.0)
    time_field = window.time_field if window.has_times else None
    return WindowSearch(
        scope,
        share,
        share * window.total_rows,
        rate,
        seed,
        time_field,
        window.times,
        window.held_out_period,
    )
