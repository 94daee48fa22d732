"""The events that one model learns from: sampled, sorted by time, and split for validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.times import NO_TIME
from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import RowCount, Scope
from rulecast_stream.datasets.times import TimeReader
from rulecast_trainer.features import recognition
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.names import is_named
from rulecast_trainer.pipeline.sampling import SampleResult, draw_sample

HELD_OUT_SHARE = 0.2

SECRET = "secret"
EXCLUDED = "excluded"
PAST_CAP = "rarer than the fields that fit in memory"

_EVENT_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "event", "created", "at", "ms"}


@dataclass(frozen=True)
class TrainingWindow:
    unpack: Callable[[], Columns]  # Builds the sample's columns, sorted by time if it is known.
    sampled_rows: int
    total_rows: int
    first_ms: int | None
    last_ms: int | None
    span_ms: int | None  # From first to last, less the incidents.
    time_field: str | None
    times: TimeReader  # For a guessed time field, it knows whether day or month comes first.
    held_out_from_ms: int | None
    left_out: dict[str, str]

    @property
    def has_times(self) -> bool:
        return bool(self.span_ms)

    def held_out(self, seed: int) -> Mask:
        """The validation rows: the latest, or random ones if there are no times."""
        rows = self.sampled_rows
        # An independent stream, since the caller may have shuffled the rows with the same seed.
        random = np.random.default_rng(seed).spawn(1)[0]
        order = np.arange(rows) if self.has_times else random.permutation(rows)
        return order >= rows - round(rows * HELD_OUT_SHARE)


def read_window(
    source: JobSource, scope: Scope, options: TrainingOptions, secrets: Secrets
) -> TrainingWindow:
    keep_field = partial(_is_sampled, options, secrets)
    sample = draw_sample(source, scope, keep_field, options.max_rows, options.seed)
    return _build_window(sample, source.time_field, scope, options, secrets)


def _build_window(
    sample: SampleResult,
    time_field: str | None,
    scope: Scope,
    options: TrainingOptions,
    secrets: Secrets,
) -> TrainingWindow:
    packed, count = sample.reservoir.finish(), sample.count
    times_ms = packed.times_ms if sample.has_times else None
    rows, times = np.arange(len(packed.times_ms)), TimeReader()
    if times_ms is None and (found := _guess_time_field(packed.columns())):
        time_field, times_ms, times = found
        is_kept = scope.outside_incidents(times_ms)
        rows, kept = rows[is_kept], RowCount.from_mask(times_ms, is_kept)
        count = RowCount(round(count.rows * is_kept.mean()), kept.first_ms, kept.last_ms)
    first_ms, last_ms = count.first_ms, count.last_ms
    span_ms = held_out_from_ms = None
    if times_ms is not None and first_ms is not None and last_ms is not None:
        rows = rows[np.argsort(times_ms[rows], kind="stable")]
        span_ms = last_ms - first_ms - _overlap_ms(scope.incidents, first_ms, last_ms)
        if span_ms and len(rows):
            split_ms = int(times_ms[rows[int(len(rows) * (1 - HELD_OUT_SHARE))]])
            # Where most events share the first time, none would be left to learn from.
            held_out_from_ms = split_ms if split_ms > first_ms else None
    elif len(rows) and time_field:
        raise InvalidSettings(f"no event has a time in the time field {time_field!r}")
    elif len(rows) and scope.incidents:
        raise InvalidSettings("incidents need events with times; name their time field")

    left_out = {
        secrets.root_of(field): SECRET if field in secrets else EXCLUDED
        for field in (*sample.dropped_fields, *packed.fields)
        if field in secrets or not _is_learnable(options, field)
    }
    left_out |= dict.fromkeys(packed.fields_past_cap, PAST_CAP)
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
        held_out_from_ms,
        left_out,
    )


def _is_learnable(options: TrainingOptions, field: str) -> bool:
    chosen = not options.fields or is_named(field, options.fields + options.include)
    is_included = field in options.include and field not in options.exclude
    return chosen and (is_included or not is_named(field, options.exclude))


def _is_sampled(options: TrainingOptions, secrets: Secrets, field: str) -> bool:
    # An excluded time field is still needed to sort the rows.
    return field not in secrets and (_is_learnable(options, field) or _has_event_time_name(field))


def _overlap_ms(incidents: Sequence[tuple[int, int]], first_ms: int, last_ms: int) -> int:
    total, covered_to_ms = 0, first_ms
    for start_ms, end_ms in sorted(incidents):
        total += max(0, min(end_ms, last_ms) - max(start_ms, covered_to_ms))
        covered_to_ms = max(covered_to_ms, end_ms)
    return total


def _has_event_time_name(field: str) -> bool:
    return recognition.has_time_name(field) and _EVENT_TIME_WORDS.issuperset(
        recognition.name_words(field)
    )


def _guess_time_field(columns: Columns) -> tuple[str, Indexes, TimeReader] | None:
    """Find the event time: a time field that correlates with row order, or is named like one.

    Other times, such as a date of birth, must not decide which rows are held out.
    """
    best, best_score = None, 0.5
    for field in columns.fields:
        field_sample = FieldSample(columns, field)
        if field_sample.count < max(0.95 * columns.rows, 2) or not recognition.is_time(
            field_sample
        ):
            continue
        times_ms = (times := TimeReader()).read(columns, field)
        known = np.flatnonzero(times_ms != NO_TIME)
        if len(known) < 0.95 * columns.rows or not np.ptp(times_ms[known]):
            continue
        correlation = abs(float(np.corrcoef(known, times_ms[known])[0, 1]))
        score = correlation + 0.6 * (_has_event_time_name(field) and "." not in field)
        if score > best_score:
            best, best_score = (field, times_ms, times), score
    return best
