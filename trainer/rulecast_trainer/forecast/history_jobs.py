"""Scan jobs that aggregate events into windows: the history of each of a series' keys."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.config.series import MAX_WINDOWS, SeriesSettings
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.time import to_iso
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import ALL_TIME, Period, Projection
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.incidents.exclusions import NO_EXCLUSIONS, Exclusions
from rulecast_stream.windows.aggregator import WindowAggregator, WindowTotals
from rulecast_stream.windows.keys import MAX_KEY_CHARS, redacted_keys
from rulecast_stream.windows.totals import series_values
from rulecast_trainer.forecast.calendar import Times
from rulecast_trainer.forecast.history import History

MIN_KEY_EVENTS = 20  # A rarer value could identify someone, and keys appear in documents.

_MAX_COUNTED_KEYS = 100_000
# A signature selects ordinary events too: `status is 401` takes all that a share of 401s measures.
# So a window that lost over this share of what it measures tells nothing of what is usual.
_MAX_EXCLUDED_SHARE = 0.1


@dataclass(frozen=True)
class Histories:
    """Each history ends before the latest event's window, which may be only partly archived."""

    settings: SeriesSettings
    totals: WindowTotals
    latest_ms: int
    keys_left_out: int  # Keys with enough events, past `max_keys`.
    excluded: WindowTotals  # Incidents' events, which `totals` lacks. It has the same keys.
    gaps: Sequence[tuple[int, int]]

    @property
    def is_affected(self) -> bool:
        """By any incident."""
        return bool(self.gaps or len(self.excluded.events))

    def __iter__(self) -> Iterator[tuple[str | None, History]]:
        """Each key's history from its first event on, the busiest key first."""
        totals = self.totals
        end_ms = self.latest_ms - self.latest_ms % self.settings.interval_ms
        order = np.argsort(totals.key_numbers, kind="stable")
        edges = np.searchsorted(totals.key_numbers[order], np.arange(1, len(totals.keys)))
        for key, rows in zip(totals.keys, np.split(order, edges), strict=False):
            if len(rows := rows[totals.starts_ms[rows] < end_ms]):
                yield key, self._without_incidents(self._dense_history(rows, end_ms), rows[0])

    def _without_incidents(self, history: History, row: int) -> History:
        """Less the windows in a gap, and those that incidents' events made up much of."""
        times_ms, interval_ms = history.times_ms, self.settings.interval_ms
        is_known = np.ones(len(history), np.bool_)
        for since_ms, until_ms in self.gaps:
            is_known &= (times_ms + interval_ms <= since_ms) | (times_ms >= until_ms)
        is_clean = is_known & ~self._lost_much(history, self.totals.key_numbers[row])
        # A client that misbehaves for days touches every window. The others' traffic must then do.
        return history[is_clean if 2 * is_clean.sum() >= is_known.sum() else is_known]

    def _lost_much(self, history: History, key_number: int) -> Mask:
        def by_window(totals: WindowTotals, counts: Indexes) -> Indexes:
            indexes = (totals.starts_ms - history.times_ms[0]) // self.settings.interval_ms
            rows = (totals.key_numbers == key_number) & (indexes >= 0) & (indexes < len(history))
            return np.bincount(indexes[rows], counts[rows], len(history))

        kept, lost = self.totals, self.excluded
        lost_much = np.zeros(len(history), np.bool_)
        for left, gone in ((kept.events, lost.events), (kept.counted, lost.counted)):
            if gone.any():
                lost_much |= by_window(lost, gone) > _MAX_EXCLUDED_SHARE * by_window(kept, left)
        return lost_much

    def _dense_history(self, rows: Times, end_ms: int) -> History:
        totals, measure, interval_ms = self.totals, self.settings.measure, self.settings.interval_ms
        first_ms = int(totals.starts_ms[rows].min())
        if end_ms - first_ms > MAX_WINDOWS * interval_ms:
            raise InvalidData(
                f"from {to_iso(first_ms)} to {to_iso(end_ms)} there are more than "
                f"{MAX_WINDOWS:,} windows; choose a shorter period or a longer interval"
            )
        times_ms = np.arange(first_ms, end_ms, interval_ms)
        indexes = (totals.starts_ms[rows] - first_ms) // interval_ms
        events, counted = np.zeros((2, len(times_ms)), np.int64)
        sums = np.zeros(len(times_ms))
        events[indexes], counted[indexes] = totals.events[rows], totals.counted[rows]
        sums[indexes] = totals.sums[rows, 0]
        values = series_values(measure, events, counted, sums)
        return History(times_ms, values, events, counted if measure == "mean" else events)


def read_histories(
    source: JobSource,
    settings: SeriesSettings,
    period: Period = ALL_TIME,
    *,
    topics: Collection[str] | None = None,
    exclusions: Exclusions = NO_EXCLUSIONS,
    secrets: Secrets = DEFAULT_SECRETS,
    keys: Sequence[str] | None = None,
    keys_since_ms: int = 0,
) -> Histories:
    """Without `keys`, an extra scan finds the busiest keys since `keys_since_ms`."""
    settings.refuse_secrets(secrets)
    scope = Scope((), settings.topics or topics, period, exclusions=exclusions.within(*period))
    left_out = 0
    if settings.key and keys is None:
        recent = replace(scope, period=period.within(Period(keys_since_ms)))
        counts = source.run(_KeyCountJob(_SeriesScope(settings, recent, secrets), settings.key))
        ranked = sorted((-n, key) for key, n in counts.items() if n >= MIN_KEY_EVENTS)
        keys = [key for _, key in ranked[: settings.max_keys]]
        left_out = len(ranked) - len(keys)
    result = source.run(_HistoryJob(_SeriesScope(settings, scope, secrets), keys or ()))
    totals, excluded = result.aggregator.drain(), result.excluded.drain()
    return Histories(settings, totals, result.latest_ms, left_out, excluded, scope.exclusions.gaps)


@dataclass(frozen=True)
class _SeriesScope:
    settings: SeriesSettings
    scope: Scope
    secrets: Secrets

    @cached_property
    def projection(self) -> Projection:
        return replace(self.scope.projection, fields=self.settings.fields)

    def new_aggregator(self, keys: Sequence[str] = ()) -> WindowAggregator:
        return WindowAggregator(self.settings, keys, spare_keys=0, secrets=self.secrets)

    def timed_rows(self, batch: EventBatch) -> tuple[Times, Mask, Mask]:
        """The times, the rows to learn from, and those that are left out as incidents'."""
        if (times_ms := batch.times_ms) is None:
            raise InvalidData(
                f"{batch.file or batch.root}: a series needs each event's time; "
                "name the field that holds it"
            )
        inside = self.scope.rows_before_exclusions(batch) & (times_ms >= 0)
        excluded = self.scope.incident_rows(batch, inside).rows
        return times_ms, inside & ~excluded, excluded


class _KeyCountJob:
    def __init__(self, series: _SeriesScope, field: str) -> None:
        self.projection = series.projection
        self._series, self._field, self._aggregator = series, field, series.new_aggregator()

    def start(self) -> Counter[str]:
        return Counter()

    def add(self, counts: Counter[str], batch: EventBatch) -> Counter[str]:
        keep = self._series.timed_rows(batch)[1] & self._aggregator.select(batch.columns)[0]
        keys = redacted_keys(batch.columns, self._field, keep, self._series.secrets)
        texts = keys.as_texts(self._field).drop_null()
        pairs = zip(*(each.to_pylist() for each in texts.value_counts().flatten()), strict=True)
        return self.merge(
            counts, Counter({key: n for key, n in pairs if len(key) <= MAX_KEY_CHARS})
        )

    def merge(self, counts: Counter[str], later: Counter[str]) -> Counter[str]:
        counts.update(later)
        if len(counts) > 2 * _MAX_COUNTED_KEYS:
            return Counter(dict(counts.most_common(_MAX_COUNTED_KEYS)))
        return counts


@dataclass
class _HistoryResult:
    aggregator: WindowAggregator
    excluded: WindowAggregator
    latest_ms: int = -1


class _HistoryJob:
    def __init__(self, series: _SeriesScope, keys: Sequence[str]) -> None:
        self.projection = series.projection
        self._series, self._keys = series, keys

    def start(self) -> _HistoryResult:
        return _HistoryResult(
            self._series.new_aggregator(self._keys), self._series.new_aggregator(self._keys)
        )

    def add(self, result: _HistoryResult, batch: EventBatch) -> _HistoryResult:
        times_ms, keep, excluded = self._series.timed_rows(batch)
        result.latest_ms = int(times_ms.max(initial=result.latest_ms, where=keep))
        result.aggregator.add(batch.columns, times_ms, keep)
        if excluded.any():
            result.excluded.add(batch.columns, times_ms, excluded)
        return result

    def merge(self, result: _HistoryResult, later: _HistoryResult) -> _HistoryResult:
        result.aggregator.merge(later.aggregator.drain())
        result.excluded.merge(later.excluded.drain())
        result.latest_ms = max(result.latest_ms, later.latest_ms)
        return result
