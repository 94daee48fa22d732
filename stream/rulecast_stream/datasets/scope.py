"""`Scope`: a row filter by conditions, topics, period and incidents; and a job that counts rows."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.columns.times import NO_TIME
from rulecast_stream.core.text import pluralize
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import ALL_TIME, Period, Projection
from rulecast_stream.datasets.times import TimeReader
from rulecast_stream.incidents.exclusions import NO_EXCLUSIONS, Exclusions
from rulecast_stream.rules.document import Condition, Document
from rulecast_stream.rules.evaluator import Evaluator


class IncidentRows(NamedTuple):
    """The rows of one batch that incidents' signatures select."""

    ids: list[str]
    selected: Mask  # By incident, then by row of the batch.

    @property
    def rows(self) -> Mask:
        """The rows of any incident."""
        return np.asarray(self.selected.any(axis=0))


@dataclass(frozen=True)
class ExcludedCount:
    events: int = 0
    by_incident: Counter[str] = field(default_factory=Counter)  # An event may be in several.

    @classmethod
    def of(cls, found: IncidentRows) -> "ExcludedCount":
        counts = zip(found.ids, np.count_nonzero(found.selected, axis=1).flat, strict=True)
        by_incident = Counter({name: int(events) for name, events in counts if events})
        return cls(int(np.count_nonzero(found.rows)), by_incident)

    def __add__(self, other: "ExcludedCount") -> "ExcludedCount":
        return ExcludedCount(self.events + other.events, self.by_incident + other.by_incident)

    def __str__(self) -> str:
        incidents = pluralize(len(self.by_incident), "incident")
        return f"{pluralize(self.events, 'event')} of {incidents}"


@dataclass(frozen=True)
class Scope:
    where: Sequence[Condition] = ()
    topics: Collection[str] | None = None
    period: Period = ALL_TIME
    incidents: Sequence[tuple[int, int]] = ()  # Excluded periods. A row with no time is kept.
    exclusions: Exclusions = NO_EXCLUSIONS
    # For exclusions, where the source has no time field: one that was found, and its reader.
    found_times: tuple[str, TimeReader] | None = None
    without: Document | None = None  # What it flags is out of scope.

    @property
    def projection(self) -> Projection:
        lazy_fields = self.exclusions.within(*self.period).fields
        time_fields = self.found_times[:1] if self.found_times else ()
        fields = [each.field for each in self.where]
        fields += self.without.fields if self.without else ()
        return Projection(fields, time_fields, lazy_fields, period=self.period)

    def rows(self, batch: EventBatch) -> Mask:
        """The rows in scope. The batch must have been read with this scope's projection."""
        inside = self.rows_before_exclusions(batch)
        if self._without:
            inside = inside & ~self._without.evaluate(batch.columns).flagged
        return inside & ~self.incident_rows(batch, inside).rows if self.exclusions else inside

    def rows_before_exclusions(self, batch: EventBatch) -> Mask:
        inside = batch.in_topics(self.topics)
        if self.where:
            inside = inside & self._evaluator.evaluate(batch.columns).in_scope
        if self.incidents and batch.times_ms is not None:
            inside = inside & self.outside_incidents(batch.times_ms)
        return inside

    def incident_rows(self, batch: EventBatch, among: Mask) -> IncidentRows:
        """Only the rows in an incident's period are decoded, and only for such incidents."""
        times_ms = batch.times_ms if self.exclusions else None
        if batch.times_ms is None and self.found_times:
            times_ms = batch.read_times(self.found_times[0], self.found_times[1].for_next_part())
        if times_ms is None or not len(known := times_ms[among & (times_ms != NO_TIME)]):
            return IncidentRows([], np.zeros((0, len(batch)), np.bool_))
        meeting = self.exclusions.signed.within(int(known.min()), int(known.max()) + 1)
        selected, covered = np.zeros((len(meeting), len(batch)), np.bool_), np.zeros_like(among)
        for each in meeting:
            covered |= each.covers(times_ms)
        if len(rows := np.flatnonzero(covered & among)):
            columns = batch.take(rows).read(meeting.fields)
            selected[:, rows] = meeting.select(columns, times_ms[rows])
        return IncidentRows([each.id for each in meeting], selected)

    def outside_incidents(self, times_ms: Indexes) -> Mask:
        outside = np.ones(len(times_ms), np.bool_)
        for start_ms, end_ms in self.incidents:
            outside &= (times_ms < start_ms) | (times_ms >= end_ms)
        return outside

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(Document(where=tuple(self.where)))

    @cached_property
    def _without(self) -> Evaluator | None:
        return Evaluator(self.without) if self.without else None


@dataclass(frozen=True)
class RowCount:
    rows: int = 0
    first_ms: int | None = None
    last_ms: int | None = None

    @classmethod
    def from_mask(cls, times_ms: Indexes | None, rows: Mask) -> "RowCount":
        count = cls(int(np.count_nonzero(rows)))
        if times_ms is None or not len(known := times_ms[rows & (times_ms != NO_TIME)]):
            return count
        return replace(count, first_ms=int(known.min()), last_ms=int(known.max()))

    def __add__(self, other: "RowCount") -> "RowCount":
        ends = self.first_ms, self.last_ms, other.first_ms, other.last_ms
        known = [end for end in ends if end is not None]
        return RowCount(self.rows + other.rows, min(known, default=None), max(known, default=None))


class CountJob:
    """A `Job` that counts the rows in a scope, and finds their first and last time."""

    def __init__(self, scope: Scope) -> None:
        self.projection = scope.projection
        self._scope = scope

    def start(self) -> RowCount:
        return RowCount()

    def add(self, count: RowCount, batch: EventBatch) -> RowCount:
        return count + RowCount.from_mask(batch.times_ms, self._scope.rows(batch))

    def merge(self, earlier: RowCount, later: RowCount) -> RowCount:
        return earlier + later
