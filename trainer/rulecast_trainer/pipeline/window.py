"""The events that one model learns from: sampled, sorted by time, and split for validation."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rulecast_stream.columns.columns import Columns, Mask
from rulecast_stream.columns.data_keys import find_data_keys, looks_like_data
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.times import NO_TIME
from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.reservoir import Reservoir, ReservoirSample
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import ExcludedCount, RowCount, Scope
from rulecast_stream.datasets.times import TimeReader
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_trainer.evaluation.time_field import find_time_field, has_event_time_name
from rulecast_trainer.evaluation.time_span import TimeSpan
from rulecast_trainer.features.field_sample import MIN_ROWS_TO_QUOTE
from rulecast_trainer.features.names import is_named
from rulecast_trainer.features.selection import SECRET
from rulecast_trainer.pipeline.lone_values import LoneValues
from rulecast_trainer.pipeline.sampling import SampleResult, draw_sample

HELD_OUT_SHARE = 0.2

DATA_KEYS = "keys that are data"
EXCLUDED = "excluded"
PAST_CAP = "rarer than the fields that fit in memory"

# An object may have this many optional fields, each in under `_RARE_SHARE` of the events.
_MAX_RARE_FIELDS, _RARE_SHARE = 40, 0.02
_MAX_TOP_MAPS = 20
_NEEDS_TIMES = "incidents need events with times; name their time field"


@dataclass(frozen=True)
class TrainingWindow:
    unpack: Callable[[], Columns]  # Builds the sample's columns, sorted by time if it is known.
    sampled_rows: int
    total_rows: int
    first_ms: int | None  # These three are those of `TimeSpan`.
    last_ms: int | None
    span_ms: int | None
    time_field: str | None
    times: TimeReader  # For a guessed time field, it knows whether day or month comes first.
    held_out_period: Period | None
    left_out: dict[str, str]
    scope: Scope  # With the time field that was found, if exclusions need it.
    excluded: ExcludedCount
    lone: LoneValues | None = None  # What was left out as one client's alone.

    @property
    def has_times(self) -> bool:
        return bool(self.span_ms)

    def without(self, lone: LoneValues) -> "TrainingWindow":
        rows = np.flatnonzero(~Evaluator(lone.document).evaluate(self.unpack()).flagged)
        total_rows = round(self.total_rows * len(rows) / self.sampled_rows)
        return replace(
            self,
            unpack=lambda: self.unpack().take(rows),
            sampled_rows=len(rows),
            total_rows=total_rows,
            scope=replace(self.scope, without=lone.document),
            lone=replace(lone, events=self.total_rows - total_rows),
        )

    def held_out(self, seed: int) -> Mask:
        """The validation rows: the latest, or random ones if there are no times."""
        rows = self.sampled_rows
        # An independent stream, since the caller may have shuffled the rows with the same seed.
        random = np.random.default_rng(seed).spawn(1)[0]
        order = np.arange(rows) if self.has_times else random.permutation(rows)
        return order >= rows - round(rows * HELD_OUT_SHARE)


def read_window(
    source: JobSource,
    scope: Scope,
    options: TrainingOptions,
    secrets: Secrets,
    *,
    keep_data_keys: bool = False,
) -> TrainingWindow:
    """`keep_data_keys` is for a teacher that was fitted on all columns, whatever their names."""
    keep_field = partial(_is_sampled, options, secrets, keep_data_keys)
    sample = draw_sample(source, scope, keep_field, options.max_rows, options.seed)
    found = {} if keep_data_keys else _find_data_keys(sample)
    data_keys = {field: path for field, path in found.items() if not _is_asked_for(options, field)}
    sample.record_dropped((), data_keys.values())
    packed = sample.reservoir.finish(without=data_keys)
    window = _build_window(sample, packed, source.time_field, scope, options, secrets)
    if sample.has_times or scope.found_times or not (scope.exclusions.signed and window.time_field):
        return window
    if source.is_stream:
        raise InvalidSettings(_NEEDS_TIMES)
    # Only now is it known which events lie in an incident's period.
    scope = replace(scope, found_times=(window.time_field, window.times))
    del sample, packed, window
    return read_window(source, scope, options, secrets, keep_data_keys=keep_data_keys)


def _build_window(
    sample: SampleResult,
    packed: ReservoirSample,
    time_field: str | None,
    scope: Scope,
    options: TrainingOptions,
    secrets: Secrets,
) -> TrainingWindow:
    count = sample.count
    times_ms = packed.times_ms if sample.has_times else None
    rows, times = np.arange(len(packed.times_ms)), TimeReader()
    if times_ms is None and (found := find_time_field(packed.columns())):
        time_field, times_ms, times = found
        is_kept = scope.outside_incidents(times_ms)
        rows, kept = rows[is_kept], RowCount.from_mask(times_ms, is_kept)
        count = RowCount(round(count.rows * is_kept.mean()), kept.first_ms, kept.last_ms)
    span = held_out_period = None
    if times_ms is not None and count.first_ms is not None and count.last_ms is not None:
        known = np.sort(times_ms[rows])
        known = known[known != NO_TIME]
        # The sample may lack the window's first and last event.
        if len(rows) < count.rows or not len(known):
            known = np.concatenate([[count.first_ms], known, [count.last_ms]])
        span = TimeSpan.of(known, scope.incidents)
        # A stray time is as good as none, so a wrong clock puts no event among the latest.
        times_ms = np.where(times_ms > span.last_ms, NO_TIME, times_ms)
        rows = rows[np.argsort(times_ms[rows], kind="stable")]
        if span.span_ms and len(rows):
            split_ms = int(times_ms[rows[int(len(rows) * (1 - HELD_OUT_SHARE))]])
            # Where most events share the first time, none would be left to learn from.
            if split_ms > span.first_ms:
                held_out_period = Period(split_ms, span.last_ms + 1)
    elif len(rows) and time_field:
        raise InvalidSettings(f"no event has a time in the time field {time_field!r}")
    elif len(rows) and scope.incidents:
        raise InvalidSettings(_NEEDS_TIMES)

    first_ms, last_ms, span_ms = span or (None, None, None)
    wanted = [field for field in packed.fields if _is_learnable(options, field)]
    return TrainingWindow(
        partial(packed.columns, rows, wanted),
        len(rows),
        count.rows,
        first_ms,
        last_ms,
        span_ms,
        time_field,
        times,
        held_out_period,
        _left_out(sample, packed, options, secrets),
        scope,
        sample.excluded,
    )


def _left_out(
    sample: SampleResult, packed: ReservoirSample, options: TrainingOptions, secrets: Secrets
) -> dict[str, str]:
    left_out = {}
    for field in (*sample.dropped_fields, *packed.fields):
        if field in secrets or not secrets.can_quote(field):
            left_out[secrets.root_of(field)] = SECRET
        elif not _is_learnable(options, field):
            left_out[field] = EXCLUDED
    for path in _outermost(sample.maps):
        if path in secrets:
            left_out[secrets.root_of(path)] = SECRET
        else:
            left_out[f"{path}.*" if path else "*"] = DATA_KEYS
    left_out |= dict.fromkeys(packed.fields_past_cap, PAST_CAP)
    return {secrets.redact(field): why for field, why in left_out.items()}


def _outermost(maps: Collection[str]) -> list[str]:
    """A map inside another may be the start of a key, as `ada` is of `ada.lovelace@example.com`."""
    if "" in maps and len(maps) > _MAX_TOP_MAPS:
        return [""]
    prefixes = tuple(f"{path}." for path in maps)
    return [path for path in maps if not path.startswith(prefixes)]


def _find_data_keys(sample: SampleResult) -> dict[str, str]:
    """The keys that are data although they look like fields, such as user names, by their map."""
    counts = sample.reservoir.field_counts()
    parents = {field: field.rpartition(".")[0] for field in counts}
    return {
        field: parent
        for field, parent in parents.items()
        if parent and parent in sample.maps and counts[field] < MIN_ROWS_TO_QUOTE
    } | _keys_of_large_maps(sample.reservoir, counts)


def _keys_of_large_maps(reservoir: Reservoir, counts: Mapping[str, int]) -> dict[str, str]:
    rare_below = max(MIN_ROWS_TO_QUOTE, _RARE_SHARE * max(counts.values(), default=0))
    if sum(count < rare_below for count in counts.values()) <= _MAX_RARE_FIELDS:
        return {}
    found = find_data_keys(reservoir.row_fields())
    learnable = [field for field, count in counts.items() if count >= MIN_ROWS_TO_QUOTE]
    if 0 < len(found.keys() & learnable) <= _MAX_RARE_FIELDS:
        # A few events with many keys must not take their object's optional fields with them.
        return find_data_keys(reservoir.row_fields(), known=learnable)
    return found


def _is_learnable(options: TrainingOptions, field: str) -> bool:
    chosen = not options.fields or is_named(field, options.fields + options.include)
    is_included = field in options.include and field not in options.exclude
    return chosen and (is_included or not is_named(field, options.exclude))


def _is_asked_for(options: TrainingOptions, field: str) -> bool:
    return field in options.fields or is_named(field, options.include)


def _is_sampled(
    options: TrainingOptions, secrets: Secrets, keep_data_keys: bool, field: str
) -> bool:
    if looks_like_data(field) and not (keep_data_keys or _is_asked_for(options, field)):
        return False
    if field in secrets or not secrets.can_quote(field):
        return False
    # An excluded time field is still needed to sort the rows.
    return _is_learnable(options, field) or has_event_time_name(field)
