"""The scan jobs that draw a uniform sample of events, in bounded memory."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

from rulecast_stream.columns.data_keys import find_data_keys, looks_like_data
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import Projection
from rulecast_stream.datasets.reservoir import MAX_FIELDS, Reservoir
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import CountJob, ExcludedCount, RowCount, Scope

# The key limit admits this many standard deviations more rows than the sample needs.
_MARGIN_SIGMAS = 8


@dataclass
class SampleResult:
    """The reservoir has fewer than `max_rows` if that many would exceed its memory limits."""

    reservoir: Reservoir
    count: RowCount = field(default_factory=RowCount)  # All rows in scope, sampled or not.
    dropped_fields: dict[str, None] = field(default_factory=dict)  # At most `MAX_FIELDS`.
    maps: dict[str, None] = field(default_factory=dict)  # Objects whose keys were dropped as data.
    has_times: bool = False
    excluded: ExcludedCount = field(default_factory=ExcludedCount)

    def record_dropped(self, fields: Iterable[str], maps: Iterable[str] = ()) -> None:
        new = dict.fromkeys(field for field in fields if field not in self.dropped_fields)
        data_keys = find_data_keys((field,) for field in new if looks_like_data(field))
        _add_up_to_limit(self.dropped_fields, (field for field in new if field not in data_keys))
        _add_up_to_limit(self.maps, (*maps, *data_keys.values()))


def _add_up_to_limit(known: dict[str, None], names: Iterable[str]) -> None:
    new = (name for name in dict.fromkeys(names) if name not in known)
    known |= dict.fromkeys(islice(new, MAX_FIELDS - len(known)))


def draw_sample(
    source: JobSource, scope: Scope, keep_field: Callable[[str], bool], max_rows: int, seed: int
) -> SampleResult:
    key_limit = 1.0
    if source.has_many_parts:
        # Without a key limit from the total count, every part would return `max_rows` rows.
        count = source.run(CountJob(scope))
        key_limit = min((max_rows + _MARGIN_SIGMAS * math.sqrt(max_rows)) / max(count.rows, 1), 1.0)
    return source.run(_SampleJob(scope, keep_field, max_rows, seed, key_limit))


@dataclass(frozen=True)
class _SampleJob:
    scope: Scope
    keep_field: Callable[[str], bool]
    max_rows: int
    seed: int
    key_limit: float

    @property
    def projection(self) -> Projection:
        return replace(self.scope.projection, field_filters=[self.keep_field])

    def start(self) -> SampleResult:
        return SampleResult(Reservoir(self.max_rows, self.key_limit))

    def add(self, sample: SampleResult, batch: EventBatch) -> SampleResult:
        in_scope = self.scope.rows_before_exclusions(batch)
        excluded = self.scope.incident_rows(batch, in_scope)
        in_scope, keys = in_scope & ~excluded.rows, batch.random_keys(self.seed, "sample")
        sample.excluded += ExcludedCount.of(excluded)
        sample.count += RowCount.from_mask(batch.times_ms, in_scope)
        sample.has_times |= batch.times_ms is not None
        if not len(rows := sample.reservoir.candidate_rows(keys, in_scope)):
            return sample
        keys = keys[rows]
        for piece in batch.take(rows).with_all_fields():
            kept = {field: self.keep_field(field) for field in piece.fields}
            sample.record_dropped(
                [*(field for field in kept if not kept[field]), *batch.skipped_columns]
            )
            columns = piece.read([field for field in kept if kept[field]])
            sample.reservoir.add(columns, keys[: len(piece)], piece.times_ms)
            keys = keys[len(piece) :]
        return sample

    def merge(self, sample: SampleResult, later: SampleResult) -> SampleResult:
        sample.reservoir.merge(later.reservoir)
        sample.record_dropped(later.dropped_fields, later.maps)
        sample.count += later.count
        sample.excluded += later.excluded
        sample.has_times |= later.has_times
        return sample
