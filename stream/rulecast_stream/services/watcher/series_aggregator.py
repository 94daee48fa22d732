"""One series' parts, for the partitions that this watcher reads."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.core.time import HOUR_MS, now_ms, to_iso
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.watcher.series import WatchedSeries
from rulecast_stream.services.watcher.state_records import Checkpoint, PartialTotals
from rulecast_stream.services.watcher.state_store import StateStore
from rulecast_stream.windows.aggregator import WindowAggregator
from rulecast_stream.windows.keys import SPARE_KEYS
from rulecast_stream.windows.totals import Totals

log = logging.getLogger(__name__)

_FURTHEST_AHEAD_MS = HOUR_MS
_MOST_KEYS_WITHOUT_BANDS = 100  # In one part, so that it always fits in a record.
_LOG_EVERY_SECONDS = 60


class SeriesAggregator:
    """A partition is known here by its lane's number."""

    def __init__(
        self, series: WatchedSeries, ledger: StateStore, secrets: Secrets, metrics: WatcherMetrics
    ) -> None:
        self.series = series
        self._ledger = ledger
        self._tally = WindowAggregator(series.settings, self._keys_with_bands(), secrets=secrets)
        self._marks: dict[int, Checkpoint] = {}
        self._parts: dict[tuple[int, int], PartialTotals] = {}  # By lane and window.
        self._changed: set[tuple[int, int]] = set()
        self._ahead: dict[tuple[int, int], int] = {}  # The offset before which a part has all.
        self._late = metrics.late_events.labels(series.name)
        self._future = metrics.future_events.labels(series.name)
        self._unkeyed = metrics.unkeyed_events.labels(series.name)
        self._quiet_until = 0.0

    def take(self, lane: int, mark: Checkpoint) -> None:
        """A crash can leave parts that are ahead of their partition's mark."""
        self._marks[lane] = mark
        for start_ms, parts in self._ledger.parts[self.series.id].items():
            if part := parts.get(mark.source):
                self._parts[lane, start_ms] = part.model_copy(update={"totals": {**part.totals}})
                if part.topic_id == mark.topic_id and part.next_offset > mark.next_offset:
                    self._ahead[lane, start_ms] = part.next_offset

    def release(self, lane: int) -> None:
        self._absorb()
        self._marks.pop(lane, None)
        self._parts = {place: part for place, part in self._parts.items() if place[0] != lane}
        self._ahead = {place: at for place, at in self._ahead.items() if place[0] != lane}
        self._changed &= self._parts.keys()

    def add(
        self, columns: Columns, times_ms: Indexes, keep: Mask, lanes: Indexes, offsets: Indexes
    ) -> None:
        for (lane, start_ms), next_offset in self._ahead.items():
            inside = (times_ms >= start_ms) & (times_ms - start_ms < self._interval_ms)
            keep = keep & ~(inside & (lanes == lane) & (offsets < next_offset))
        self._tally.add(columns, times_ms, keep, lanes)

    def changed_parts(self) -> Iterator[PartialTotals]:
        """Each lane's mark must tell how far it has been added."""
        marks = self._marks
        self._absorb()
        for lane, start_ms in self._changed:
            part, mark = self._parts[lane, start_ms], marks[lane]
            part.topic_id, part.next_offset = mark.topic_id, mark.next_offset
            yield part
        self._changed.clear()
        frontier_ms = self._ledger.frontier_ms(self.series.id)
        self._parts = {at: part for at, part in self._parts.items() if at[1] >= frontier_ms}
        self._ahead = {at: end for at, end in self._ahead.items() if end > marks[at[0]].next_offset}

    @property
    def _interval_ms(self) -> int:
        return self.series.settings.interval_ms

    def _keys_with_bands(self) -> list[str]:
        return sorted(self.series.bands()) if self.series.settings.key else []

    def _absorb(self) -> None:
        """Move the tally's totals into the parts."""
        tally, sure_keys = self._tally, frozenset(self._tally.keys)
        tally.keys = self._keys_with_bands()
        tallied = tally.drain()
        self._unkeyed.inc(tally.left_out)
        tally.left_out = 0
        added: dict[tuple[int, int], dict[str, Totals]] = defaultdict(dict)
        for lane, start_ms, key, totals in tallied:
            added[lane, start_ms][key or ""] = totals
        frontier_ms, furthest_ms = self._ledger.frontier_ms(self.series.id), now_ms()
        furthest_ms += _FURTHEST_AHEAD_MS
        has_overflowed = len(tallied.keys) >= len(sure_keys) + SPARE_KEYS
        for (lane, start_ms), by_key in added.items():
            events = sum(totals.events for totals in by_key.values())
            if start_ms < frontier_ms:
                self._note_late(events, start_ms)
            elif start_ms > furthest_ms:
                self._future.inc(events)
            else:
                part = self._part(lane, start_ms)
                part.events += events
                _merge(part, by_key, sure_keys, has_overflowed)

    def _part(self, lane: int, start_ms: int) -> PartialTotals:
        self._changed.add((lane, start_ms))
        if (lane, start_ms) not in self._parts:
            topic, partition = self._marks[lane].source
            self._parts[lane, start_ms] = PartialTotals(
                topic=topic, partition=partition, series_id=self.series.id, start_ms=start_ms
            )
        return self._parts[lane, start_ms]

    def _note_late(self, events: int, start_ms: int) -> None:
        self._late.inc(events)
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _LOG_EVERY_SECONDS
            log.warning(
                "Series %s: events came for the window of %s after it had closed; see 'grace'",
                self.series.name,
                to_iso(start_ms),
            )


def _merge(
    part: PartialTotals, added: dict[str, Totals], sure_keys: frozenset[str], has_overflowed: bool
) -> None:
    """Every key that a part lists is exact. With too many, only those with bands are kept."""
    totals = part.totals
    for key, more in added.items():
        if key in totals:
            totals[key] = totals[key].merge(more)
        elif not part.is_cut:
            totals[key] = more
    if part.is_cut:
        part.totals = {key: each for key, each in totals.items() if key in sure_keys}
    elif has_overflowed or len(totals.keys() - sure_keys) > _MOST_KEYS_WITHOUT_BANDS:
        part.totals, part.is_cut = {key: totals.get(key, Totals()) for key in sure_keys}, True
