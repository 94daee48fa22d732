"""Adding events up into the history of each of a series' keys."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulecast_stream.columns.columns import Mask
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.config.series import MAX_WINDOWS, SeriesSettings
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.time import to_iso
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import ALL_TIME, Period, Projection
from rulecast_stream.datasets.scans.jobs import Steps, scanned
from rulecast_stream.windows.aggregator import WindowAggregator, WindowTotals
from rulecast_stream.windows.keys import MAX_KEY_CHARS
from rulecast_stream.windows.totals import values_of
from rulecast_trainer.forecast.calendar import Times
from rulecast_trainer.forecast.history import History

FEWEST_KEY_EVENTS = 20  # A rarer value could identify someone, and keys are quoted.

_COUNTED_KEYS = 100_000


@dataclass(frozen=True)
class Histories:
    """They end before the window of the latest event, which may be only partly archived."""

    settings: SeriesSettings
    tallied: WindowTotals
    latest_ms: int
    keys_left_out: int  # Keys with enough events, past `max_keys`.

    def __iter__(self) -> Iterator[tuple[str | None, History]]:
        """Each key's history from its first event on, the busiest key first."""
        tallied = self.tallied
        end_ms = self.latest_ms - self.latest_ms % self.settings.interval_ms
        order = np.argsort(tallied.key_numbers, kind="stable")
        edges = np.searchsorted(tallied.key_numbers[order], np.arange(1, len(tallied.keys)))
        for key, rows in zip(tallied.keys, np.split(order, edges), strict=False):
            if len(rows := rows[tallied.starts_ms[rows] < end_ms]):
                yield key, self._filled(rows, end_ms)

    def _filled(self, rows: Times, end_ms: int) -> History:
        tallied, measure, interval_ms = (
            self.tallied,
            self.settings.measure,
            self.settings.interval_ms,
        )
        first_ms = int(tallied.starts_ms[rows].min())
        if end_ms - first_ms > MAX_WINDOWS * interval_ms:
            raise InvalidData(
                f"from {to_iso(first_ms)} to {to_iso(end_ms)} there are more than "
                f"{MAX_WINDOWS:,} windows; choose a shorter period or a longer interval"
            )
        times_ms = np.arange(first_ms, end_ms, interval_ms)
        places = (tallied.starts_ms[rows] - first_ms) // interval_ms
        events, counted = np.zeros((2, len(times_ms)), np.int64)
        totals = np.zeros(len(times_ms))
        events[places], counted[places] = tallied.events[rows], tallied.counted[rows]
        totals[places] = tallied.sums[rows, 0]
        values = values_of(measure, events, counted, totals)
        return History(times_ms, values, events, counted if measure == "mean" else events)


def read_histories(
    settings: SeriesSettings,
    period: Period = ALL_TIME,
    *,
    topics: Collection[str] | None = None,
    secrets: Secrets = DEFAULT_SECRETS,
    keys: Sequence[str] | None = None,
    keys_since_ms: int = 0,
) -> Steps[Histories]:
    """Unless `keys` are given, a pass of its own finds the busiest since `keys_since_ms`."""
    settings.refuse_secrets(secrets)
    topics, left_out = settings.topics or topics, 0
    if settings.key and keys is None:
        recent = _SeriesScope(settings, period.within(Period(keys_since_ms)), topics, secrets)
        counts = yield from scanned(_KeyCountJob(recent, settings.key))
        ranked = sorted((-n, key) for key, n in counts.items() if n >= FEWEST_KEY_EVENTS)
        keys = [key for _, key in ranked[: settings.max_keys]]
        left_out = len(ranked) - len(keys)
    job = _HistoryJob(_SeriesScope(settings, period, topics, secrets), keys or ())
    totals = yield from scanned(job)
    return Histories(settings, totals.tally.drain(), totals.latest_ms, left_out)


@dataclass(frozen=True)
class _SeriesScope:
    settings: SeriesSettings
    period: Period
    topics: Collection[str] | None
    secrets: Secrets

    @cached_property
    def needs(self) -> Projection:
        return Projection(self.settings.fields, period=self.period)

    def new_tally(self, keys: Sequence[str] = ()) -> WindowAggregator:
        return WindowAggregator(self.settings, keys, spare_keys=0, secrets=self.secrets)

    def timed_rows(self, batch: EventBatch) -> tuple[Times, Mask]:
        if (times_ms := batch.times_ms) is None:
            raise InvalidData(
                f"{batch.file or batch.root}: a series needs each event's time; "
                "name the field that holds it"
            )
        return times_ms, batch.in_topics(self.topics) & (times_ms >= 0)


class _KeyCountJob:
    def __init__(self, series: _SeriesScope, field: str) -> None:
        self.needs = series.needs
        self._series, self._field, self._tally = series, field, series.new_tally()

    def start(self) -> Counter[str]:
        return Counter()

    def add(self, counts: Counter[str], batch: EventBatch) -> Counter[str]:
        keep = self._series.timed_rows(batch)[1] & self._tally.select(batch.columns)[0]
        texts = batch.columns.as_texts(self._field).filter(keep).drop_null()
        pairs = zip(*(each.to_pylist() for each in texts.value_counts().flatten()), strict=True)
        return self.merge(
            counts, Counter({key: n for key, n in pairs if len(key) <= MAX_KEY_CHARS})
        )

    def merge(self, counts: Counter[str], later: Counter[str]) -> Counter[str]:
        counts.update(later)
        if len(counts) > 2 * _COUNTED_KEYS:
            return Counter(dict(counts.most_common(_COUNTED_KEYS)))
        return counts


@dataclass
class _HistoryTotals:
    tally: WindowAggregator
    latest_ms: int = -1


class _HistoryJob:
    def __init__(self, series: _SeriesScope, keys: Sequence[str]) -> None:
        self.needs = series.needs
        self._series, self._keys = series, keys

    def start(self) -> _HistoryTotals:
        return _HistoryTotals(self._series.new_tally(self._keys))

    def add(self, totals: _HistoryTotals, batch: EventBatch) -> _HistoryTotals:
        times_ms, keep = self._series.timed_rows(batch)
        totals.latest_ms = int(times_ms.max(initial=totals.latest_ms, where=keep))
        totals.tally.add(batch.columns, times_ms, keep)
        return totals

    def merge(self, totals: _HistoryTotals, later: _HistoryTotals) -> _HistoryTotals:
        totals.tally.absorb(later.tally.drain())
        totals.latest_ms = max(totals.latest_ms, later.latest_ms)
        return totals
