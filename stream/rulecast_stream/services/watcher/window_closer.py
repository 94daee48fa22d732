"""Closing one series' windows in order, once every partition's watermark has passed them."""

import time
from collections.abc import Collection, Sequence

from rulecast_stream.detectors.bands.document import BandDocument
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.watcher.keyed_detectors import KeyedDetectors
from rulecast_stream.services.watcher.progress import StallWatch, incomplete_reason
from rulecast_stream.services.watcher.series import WatchedSeries
from rulecast_stream.services.watcher.series_metrics import SeriesMetrics
from rulecast_stream.services.watcher.staged_writer import StagedWriter, WriteStage
from rulecast_stream.services.watcher.state_records import (
    ClosedWindows,
    PartialTotals,
    PartitionCheckpoint,
)
from rulecast_stream.services.watcher.state_store import StateStore

_MAX_CLOSED_PARTIALS = 5000


class WindowCloser:
    """The store must have been read to its end since this watcher became the series' leader."""

    def __init__(
        self,
        series: WatchedSeries,
        store: StateStore,
        writer: StagedWriter,
        metrics: WatcherMetrics,
    ) -> None:
        self._series = series
        self._store = store
        self._writer = writer
        self._late = metrics.late_events.labels(series.name)
        self._next_ms = store.closed_until_ms(series.id)
        subject = f"window of series {series.name}"
        self._stall = StallWatch(metrics.health, subject, series.settings.grace, "series")
        self._partials = store.partials[series.id]
        self._closed_events: dict[str, int] = {}  # By name, for recently closed partial totals.
        self.metrics = SeriesMetrics(series, metrics)
        self._detectors = KeyedDetectors(series, store.snapshots[series.name], writer, self.metrics)
        self.metrics.set_progress(self._next_ms)
        for start_ms in self._partials:
            if start_ms < self._next_ms:
                self._delete_partials(self._partials[start_ms].values())

    @property
    def is_fenced(self) -> bool:
        """Whether another leader has closed later windows, as when this process was frozen."""
        return self._store.closed_until_ms(self._series.id) > self._next_ms

    def on_partial(self, partial: PartialTotals) -> None:
        """Count as late the events that a member added before it saw their window close."""
        if partial.start_ms < self._next_ms:
            self._late.inc(max(partial.events - self._closed_events.get(partial.name, 0), 0))
            self._delete_partials([partial])

    def close(self, partitions: Collection[Partition], deadline: float) -> bool:
        """Close the windows that are over. False if `deadline` came before all were closed."""
        series, before_ms, is_done = self._series, self._next_ms, True
        found = {each: self._store.checkpoints.get(each) for each in partitions}
        if watermark_ms := self._stall.lowest_watermark(found, series.id):
            checkpoints = [self._store.checkpoints[each] for each in partitions]
            until_ms = series.window_start(watermark_ms - series.settings.grace_ms)
            is_done = self._close_until(until_ms, checkpoints, deadline)
        if self._next_ms != before_ms:
            self._save()
        self.metrics.set_progress(self._next_ms)
        return is_done

    def save_all(self) -> None:
        self._detectors.mark_unsaved()
        self._save()

    def stop(self) -> None:
        self.metrics.clear()
        self._stall.clear()

    def _save(self) -> None:
        self._detectors.save(self._next_ms)
        closed = ClosedWindows(series_id=self._series.id, next_ms=self._next_ms)
        self._writer.write_state(WriteStage.PROGRESS, closed)

    def _close_until(
        self, until_ms: int, checkpoints: Sequence[PartitionCheckpoint], deadline: float
    ) -> bool:
        series, interval_ms = self._series, self._series.settings.interval_ms
        if until_ms <= self._next_ms:
            return True
        bands = series.bands()
        began_ms = series.window_start(min(each.starts[series.id].began_ms for each in checkpoints))
        filled = sorted((start for start in self._partials if start >= self._next_ms), reverse=True)
        while self._next_ms < until_ms:
            # Empty windows that no band covers are only counted, however many there are.
            from_ms = max(self._next_ms, began_ms)
            start_ms = min([*filled[-1:], *self._first_covered(bands, from_ms), until_ms])
            if start_ms > from_ms:
                self.metrics.count_unjudged("no_band", (start_ms - from_ms) // interval_ms)
            self._next_ms = min(start_ms + interval_ms, until_ms)
            if start_ms == until_ms:
                break
            has_events = filled[-1:] == [start_ms]
            partials = list(self._partials[filled.pop()].values()) if has_events else []
            reason = incomplete_reason(series.id, start_ms, interval_ms, checkpoints)
            self._detectors.check_window(start_ms, partials, bands, reason)
            self._delete_partials(partials)
            if time.monotonic() > deadline:
                break
        return self._next_ms >= until_ms

    def _first_covered(self, bands: dict[str, BandDocument], from_ms: int) -> list[int]:
        """For each band, the start of the first window from here on that it covers."""
        spans = (
            (max(from_ms, -self._series.window_start(-each.start_ms)), each.end_ms)
            for each in bands.values()
        )
        return [start_ms for start_ms, end_ms in spans if start_ms < end_ms]

    def _delete_partials(self, partials: Collection[PartialTotals]) -> None:
        closed = self._closed_events
        for partial in partials:
            closed[partial.name] = partial.events
            self._writer.delete_state(partial)
        if len(closed) > 2 * _MAX_CLOSED_PARTIALS:
            self._closed_events = dict(list(closed.items())[-_MAX_CLOSED_PARTIALS:])
