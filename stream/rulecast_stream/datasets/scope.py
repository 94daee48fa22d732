"""Which events some work is about, and counting them."""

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
    incidents: Sequence[tuple[int, int]] = ()  # A row that has no time is in none.

    @property
    def needs(self) -> Projection:
        return Projection([each.field for each in self.where], period=self.period)

    def rows(self, batch: EventBatch) -> Mask:
        """Of a batch that was read for `needs`."""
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
class Count:
    rows: int = 0
    first_ms: int | None = None
    last_ms: int | None = None

    @classmethod
    def of(cls, times_ms: Indexes | None, rows: Mask) -> "Count":
        count = cls(int(np.count_nonzero(rows)))
        if times_ms is None or not len(known := times_ms[rows & (times_ms != NO_TIME)]):
            return count
        return replace(count, first_ms=int(known.min()), last_ms=int(known.max()))

    def __add__(self, other: "Count") -> "Count":
        ends = self.first_ms, self.last_ms, other.first_ms, other.last_ms
        known = [end for end in ends if end is not None]
        return Count(self.rows + other.rows, min(known, default=None), max(known, default=None))


class CountJob:
    """A `Job`."""

    def __init__(self, scope: Scope) -> None:
        self.needs = scope.needs
        self._scope = scope

    def start(self) -> Count:
        return Count()

    def add(self, so_far: Count, batch: EventBatch) -> Count:
        return so_far + Count.of(batch.times_ms, self._scope.rows(batch))

    def merge(self, earlier: Count, later: Count) -> Count:
        return earlier + later
