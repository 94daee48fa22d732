"""A uniform sample of any number of events, drawn in bounded memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice

from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import Projection
from rulecast_stream.datasets.reservoir import MAX_FIELDS, Reservoir
from rulecast_stream.datasets.scans.jobs import Steps, scanned
from rulecast_stream.datasets.scope import Count, CountJob, Scope
from rulecast_stream.datasets.source import Source

# Deviations by which the rows that a known count admits exceed those that are kept.
_MARGIN = 8


@dataclass
class Sample:
    """There are fewer than `max_rows` when they would pass the reservoir's limits."""

    reservoir: Reservoir
    count: Count = field(default_factory=Count)  # Of the rows in scope, sampled or not.
    refused_fields: dict[str, None] = field(default_factory=dict)  # At most `MAX_FIELDS`.
    has_times: bool = False

    def refuse(self, fields: list[str]) -> None:
        fresh = (field for field in fields if field not in self.refused_fields)
        self.refused_fields |= dict.fromkeys(islice(fresh, MAX_FIELDS - len(self.refused_fields)))


def draw_sample(
    source: Source, scope: Scope, keep_field: Callable[[str], bool], max_rows: int, seed: int
) -> Steps[Sample]:
    limit = 1.0
    if source.has_many_parts:
        # Or each part, knowing nothing of the others, would give `max_rows` of its own.
        count = yield from scanned(CountJob(scope))
        limit = min((max_rows + _MARGIN * math.sqrt(max_rows)) / max(count.rows, 1), 1.0)
    return (yield from scanned(_SampleJob(scope, keep_field, max_rows, seed, limit)))


@dataclass(frozen=True)
class _SampleJob:
    scope: Scope
    keep_field: Callable[[str], bool]
    max_rows: int
    seed: int
    limit: float

    @property
    def needs(self) -> Projection:
        return replace(self.scope.needs, others=[self.keep_field])

    def start(self) -> Sample:
        return Sample(Reservoir(self.max_rows, self.limit))

    def add(self, sample: Sample, batch: EventBatch) -> Sample:
        in_scope, keys = self.scope.rows(batch), batch.random_keys(self.seed, "sample")
        sample.count += Count.of(batch.times_ms, in_scope)
        sample.has_times |= batch.times_ms is not None
        if not len(rows := sample.reservoir.wants(keys, in_scope)):
            return sample
        keys = keys[rows]
        for piece in batch.take(rows).with_all_fields():
            kept = {field: self.keep_field(field) for field in piece.fields}
            sample.refuse([*(field for field in kept if not kept[field]), *batch.unread])
            columns = piece.read([field for field in kept if kept[field]])
            sample.reservoir.add(columns, keys[: len(piece)], piece.times_ms)
            keys = keys[len(piece) :]
        return sample

    def merge(self, sample: Sample, later: Sample) -> Sample:
        sample.reservoir.merge(later.reservoir)
        sample.refuse(list(later.refused_fields))
        sample.count += later.count
        sample.has_times |= later.has_times
        return sample
