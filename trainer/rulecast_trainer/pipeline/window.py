"""The events that one model learns from: drawn, put in order, and split."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.times import NO_TIME
from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.datasets.scans.jobs import Steps
from rulecast_stream.datasets.scope import Count, Scope
from rulecast_stream.datasets.source import Source
from rulecast_stream.datasets.times import TimeReader
from rulecast_trainer.features import recognition
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.names import is_named
from rulecast_trainer.pipeline.sampling import Sample, draw_sample

HELD_OUT_SHARE = 0.2

SECRET = "secret"
EXCLUDED = "excluded"
PAST_CAP = "rarer than the fields that fit in memory"

_EVENT_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "event", "created", "at", "ms"}


@dataclass(frozen=True)
class TrainingWindow:
    unpack: Callable[[], Columns]  # A sample, in the order of time where that is known.
    sampled_rows: int
    total_rows: int
    first_ms: int | None
    last_ms: int | None
    span_ms: int | None  # From first to last, less the incidents.
    time_field: str | None
    times: TimeReader  # It knows how the dates of a time field that was found run.
    held_out_from_ms: int | None
    left_out: dict[str, str]

    @property
    def has_times(self) -> bool:
        return bool(self.span_ms)

    def held_out(self, seed: int) -> Mask:
        """The latest rows, or random ones where there are no times."""
        rows = self.sampled_rows
        # A stream of its own, as the caller may have shuffled the rows with this very seed.
        random = np.random.default_rng(seed).spawn(1)[0]
        order = np.arange(rows) if self.has_times else random.permutation(rows)
        return order >= rows - round(rows * HELD_OUT_SHARE)


def draw_window(
    source: Source, scope: Scope, options: TrainingOptions, secrets: Secrets
) -> Steps[TrainingWindow]:
    keep_field = partial(_is_kept, options, secrets)
    sample = yield from draw_sample(source, scope, keep_field, options.max_rows, options.seed)
    return _arrange(sample, source.time_field, scope, options, secrets)


def _arrange(
    sample: Sample, time_field: str | None, scope: Scope, options: TrainingOptions, secrets: Secrets
) -> TrainingWindow:
    drawn, count = sample.reservoir.finish(), sample.count
    times_ms = drawn.times_ms if sample.has_times else None
    rows, times = np.arange(len(drawn.times_ms)), TimeReader()
    if times_ms is None and (found := _find_times(drawn.columns())):
        time_field, times_ms, times = found
        is_kept = scope.outside_incidents(times_ms)
        rows, kept = rows[is_kept], Count.of(times_ms, is_kept)
        count = Count(round(count.rows * is_kept.mean()), kept.first_ms, kept.last_ms)
    first_ms, last_ms = count.first_ms, count.last_ms
    span_ms = held_out_from_ms = None
    if times_ms is not None and first_ms is not None and last_ms is not None:
        rows = rows[np.argsort(times_ms[rows], kind="stable")]
        span_ms = last_ms - first_ms - _overlap_ms(scope.incidents, first_ms, last_ms)
        if span_ms and len(rows):
            border_ms = int(times_ms[rows[int(len(rows) * (1 - HELD_OUT_SHARE))]])
            # Where most events share the first time, none would be left to learn from.
            held_out_from_ms = border_ms if border_ms > first_ms else None
    elif len(rows) and time_field:
        raise InvalidSettings(f"no event has a time in the time field {time_field!r}")
    elif len(rows) and scope.incidents:
        raise InvalidSettings("incidents need events with times; name their time field")

    left_out = {
        secrets.root_of(field): SECRET if field in secrets else EXCLUDED
        for field in (*sample.refused_fields, *drawn.fields)
        if field in secrets or not _is_wanted(options, field)
    }
    left_out |= dict.fromkeys(drawn.fields_past_cap, PAST_CAP)
    wanted = [field for field in drawn.fields if _is_wanted(options, field)]
    return TrainingWindow(
        partial(drawn.columns, rows, wanted),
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


def _is_wanted(options: TrainingOptions, field: str) -> bool:
    chosen = not options.fields or is_named(field, options.fields + options.include)
    is_overruled = field in options.include and field not in options.exclude
    return chosen and (is_overruled or not is_named(field, options.exclude))


def _is_kept(options: TrainingOptions, secrets: Secrets, field: str) -> bool:
    # A time that is not to be learned still orders the rows.
    return field not in secrets and (_is_wanted(options, field) or _has_event_time_name(field))


def _overlap_ms(incidents: Sequence[tuple[int, int]], first_ms: int, last_ms: int) -> int:
    total, reached_ms = 0, first_ms
    for start_ms, end_ms in sorted(incidents):
        total += max(0, min(end_ms, last_ms) - max(start_ms, reached_ms))
        reached_ms = max(reached_ms, end_ms)
    return total


def _has_event_time_name(field: str) -> bool:
    return recognition.has_time_name(field) and _EVENT_TIME_WORDS.issuperset(
        recognition.words_of(field)
    )


def _find_times(columns: Columns) -> tuple[str, Indexes, TimeReader] | None:
    """The field that tells when events happened: one that the rows follow, or that says so.

    Any other time, such as a date of birth, would split the rows by something that is not time.
    """
    best, best_merit = None, 0.5
    for field in columns.fields:
        seen = FieldSample(columns, field)
        if seen.count < max(0.95 * columns.rows, 2) or not recognition.is_time(seen):
            continue
        times_ms = (times := TimeReader()).read(columns, field)
        known = np.flatnonzero(times_ms != NO_TIME)
        if len(known) < 0.95 * columns.rows or not np.ptp(times_ms[known]):
            continue
        order = abs(float(np.corrcoef(known, times_ms[known])[0, 1]))
        merit = order + 0.6 * (_has_event_time_name(field) and "." not in field)
        if merit > best_merit:
            best, best_merit = (field, times_ms, times), merit
    return best
