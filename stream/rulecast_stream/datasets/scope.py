"""`Scope`: a row filter by conditions, topics, period and incidents; and a job that counts rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.columns.times import NO_TIME
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import ALL_TIME, Period, Projection
from rulecast_stream.rules.document import Condition, Document
from rulecast_stream.rules.evaluator import Evaluator


@dataclass(frozen=True)
class Scope:
    where: Sequence[Condition] = ()
    topics: Collection[str] | None = None
    period: Period = ALL_TIME
    incidents: Sequence[tuple[int, int]] = ()  # Excluded periods. A row with no time is kept.

    @property
    def projection(self) -> Projection:
        return Projection([each.field for each in self.where], period=self.period)

    def rows(self, batch: EventBatch) -> Mask:
        """The rows in scope. The batch must have been read with this scope's projection."""
        inside = batch.in_topics(self.topics)
        if self.where:
            inside = inside & self._evaluator.evaluate(batch.columns).in_scope
        if self.incidents and batch.times_ms is not None:
            inside = inside & self.outside_incidents(batch.times_ms)
        return inside

    def outside_incidents(self, times_ms: Indexes) -> Mask:
        outside = np.ones(len(times_ms), np.bool_)
        for start_ms, end_ms in self.incidents:
            outside &= (times_ms < start_ms) | (times_ms >= end_ms)
        return outside

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(Document(where=tuple(self.where)))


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
