"""One series' partial totals, for the partitions that this watcher reads."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.core.time import now_ms, to_iso
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.watcher.partition_states import MAX_AHEAD_MS
from rulecast_stream.services.watcher.series import WatchedSeries
from rulecast_stream.services.watcher.state_records import PartialTotals, PartitionCheckpoint
from rulecast_stream.services.watcher.state_store import StateStore
from rulecast_stream.windows.aggregator import WindowAggregator
from rulecast_stream.windows.keys import SPARE_KEYS
from rulecast_stream.windows.totals import Totals

log = logging.getLogger(__name__)

_MAX_KEYS_WITHOUT_BANDS = 100  # In one partial total, so that it always fits in a record.
_LOG_EVERY_SECONDS = 60


class SeriesAggregator:
    """Partitions are identified by their `Slots`."""

    def __init__(
        self, series: WatchedSeries, store: StateStore, secrets: Secrets, metrics: WatcherMetrics
    ) -> None:
        self.series = series
        self._store = store
        self._windows = WindowAggregator(series.settings, self._keys_with_bands(), secrets=secrets)
        self._checkpoints: dict[int, PartitionCheckpoint] = {}
        self._partials: dict[tuple[int, int], PartialTotals] = {}  # By slot and window start.
        self._changed: set[tuple[int, int]] = set()
        # For restored totals that are ahead of their checkpoint: the first offset that they lack.
        self._skip_until: dict[tuple[int, int], int] = {}
        self._late = metrics.late_events.labels(series.name)
        self._future = metrics.future_events.labels(series.name)
        self._unkeyed = metrics.unkeyed_events.labels(series.name)
        self._next_log_at = 0.0

    def on_assign(self, slot: int, checkpoint: PartitionCheckpoint) -> None:
        """Restore the partial totals. After a crash they can be ahead of the checkpoint."""
        self._checkpoints[slot] = checkpoint
        for start_ms, partials in self._store.partials[self.series.id].items():
            if saved := partials.get(checkpoint.source):
                copy = saved.model_copy(update={"totals": dict(saved.totals)})
                self._partials[slot, start_ms] = copy
                is_same_topic = copy.topic_id == checkpoint.topic_id
                if is_same_topic and copy.next_offset > checkpoint.next_offset:
                    self._skip_until[slot, start_ms] = copy.next_offset

    def on_revoke(self, slot: int) -> None:
        self._drain_aggregator()
        self._checkpoints.pop(slot, None)
        self._partials = {key: partial for key, partial in self._partials.items() if key[0] != slot}
        self._skip_until = {key: end for key, end in self._skip_until.items() if key[0] != slot}
        self._changed &= self._partials.keys()

    def on_truncation(self, slot: int) -> None:
        """The offsets in the partition's stored totals no longer mean the same events."""
        self._skip_until = {key: end for key, end in self._skip_until.items() if key[0] != slot}
        self.mark_unsaved()

    def mark_unsaved(self) -> None:
        self._changed.update(self._partials)

    def add(
        self, columns: Columns, times_ms: Indexes, keep: Mask, slots: Indexes, offsets: Indexes
    ) -> None:
        for (slot, start_ms), next_offset in self._skip_until.items():
            inside = (times_ms >= start_ms) & (times_ms - start_ms < self._interval_ms)
            keep = keep & ~(inside & (slots == slot) & (offsets < next_offset))
        self._windows.add(columns, times_ms, keep, slots)

    def changed_partials(self) -> Iterator[PartialTotals]:
        """Those changed since the last call. Every checkpoint's offset must be up to date."""
        checkpoints = self._checkpoints
        self._drain_aggregator()
        for slot, start_ms in self._changed:
            partial, checkpoint = self._partials[slot, start_ms], checkpoints[slot]
            partial.topic_id, partial.next_offset = checkpoint.topic_id, checkpoint.next_offset
            yield partial
        self._changed.clear()
        closed_ms = self._store.closed_until_ms(self.series.id)
        self._partials = {key: each for key, each in self._partials.items() if key[1] >= closed_ms}
        for (slot, start_ms), end in list(self._skip_until.items()):
            if end <= checkpoints[slot].next_offset:
                del self._skip_until[slot, start_ms]

    @property
    def _interval_ms(self) -> int:
        return self.series.settings.interval_ms

    def _keys_with_bands(self) -> list[str]:
        return sorted(self.series.bands()) if self.series.settings.key else []

    def _drain_aggregator(self) -> None:
        """Move the window aggregator's totals into the partial totals."""
        aggregator, banded_keys = self._windows, frozenset(self._windows.keys)
        aggregator.keys = self._keys_with_bands()
        drained = aggregator.drain()
        self._unkeyed.inc(aggregator.left_out)
        aggregator.left_out = 0
        added: dict[tuple[int, int], dict[str, Totals]] = defaultdict(dict)
        for slot, start_ms, key, totals in drained:
            added[slot, start_ms][key or ""] = totals
        closed_ms = self._store.closed_until_ms(self.series.id)
        furthest_ms = now_ms() + MAX_AHEAD_MS
        overflowed = len(drained.keys) >= len(banded_keys) + SPARE_KEYS
        for (slot, start_ms), by_key in added.items():
            events = sum(totals.events for totals in by_key.values())
            if start_ms < closed_ms:
                self._count_late(events, start_ms)
            elif start_ms > furthest_ms:
                self._future.inc(events)
            else:
                partial = self._partial(slot, start_ms)
                partial.events += events
                _merge(partial, by_key, banded_keys, overflowed)

    def _partial(self, slot: int, start_ms: int) -> PartialTotals:
        self._changed.add((slot, start_ms))
        if (slot, start_ms) not in self._partials:
            topic, partition = self._checkpoints[slot].source
            self._partials[slot, start_ms] = PartialTotals(
                topic=topic, partition=partition, series_id=self.series.id, start_ms=start_ms
            )
        return self._partials[slot, start_ms]

    def _count_late(self, events: int, start_ms: int) -> None:
        self._late.inc(events)
        if time.monotonic() >= self._next_log_at:
            self._next_log_at = time.monotonic() + _LOG_EVERY_SECONDS
            log.warning(
                "Series %s: events came for the window of %s after it had closed; see 'grace'",
                self.series.name,
                to_iso(start_ms),
            )


def _merge(
    partial: PartialTotals, added: dict[str, Totals], banded_keys: frozenset[str], overflowed: bool
) -> None:
    """Every key that `partial` lists stays exact. With too many, only those with bands are kept."""
    totals = partial.totals
    for key, more in added.items():
        if key in totals:
            totals[key] = totals[key].merge(more)
        elif not partial.is_cut:
            totals[key] = more
    if partial.is_cut:
        partial.totals = {key: each for key, each in totals.items() if key in banded_keys}
    elif overflowed or len(totals.keys() - banded_keys) > _MAX_KEYS_WITHOUT_BANDS:
        partial.totals = {key: totals.get(key, Totals()) for key in banded_keys}
        partial.is_cut = True
