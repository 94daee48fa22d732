"""Closing one series' windows in order, once its slowest partition has passed them."""

import time
from collections.abc import Collection, Sequence

from rulecast_stream.detectors.bands.document import BandDocument
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.watcher.keyed_detectors import KeyedDetectors
from rulecast_stream.services.watcher.series import WatchedSeries
from rulecast_stream.services.watcher.series_metrics import Reason, SeriesMetrics
from rulecast_stream.services.watcher.staged_writer import StagedWriter, WriteStage
from rulecast_stream.services.watcher.state_records import Checkpoint, ClosedWindows, PartialTotals
from rulecast_stream.services.watcher.state_store import StateStore

_PARTS_REMEMBERED = 5000
_TELLING_OUTAGE_SHARE = 0.01  # Of a window. A minute without Kafka does not spoil a day's total.


class WindowCloser:
    """The ledger must have been read to its end since the series became this watcher's."""

    def __init__(
        self,
        series: WatchedSeries,
        ledger: StateStore,
        writer: StagedWriter,
        metrics: WatcherMetrics,
    ) -> None:
        self._series = series
        self._ledger = ledger
        self._writer = writer
        self._late = metrics.late_events.labels(series.name)
        self._next_ms = ledger.frontier_ms(series.id)
        self._parts = ledger.parts[series.id]
        self._closed_events: dict[str, int] = {}  # By the names of the latest parts.
        self.gauges = SeriesMetrics(series, metrics)
        self._judges = KeyedDetectors(series, ledger.memories[series.name], writer, self.gauges)
        self.gauges.show_progress(self._next_ms)
        for start_ms in self._parts:
            if start_ms < self._next_ms:
                self._discard(self._parts[start_ms].values())

    @property
    def is_overtaken(self) -> bool:
        """Whether another watcher has judged meanwhile, as one does when this one freezes."""
        return self._ledger.frontier_ms(self._series.id) > self._next_ms

    def notice(self, part: PartialTotals) -> None:
        """Events can be counted in the moment before their counter hears of the closing."""
        if part.start_ms < self._next_ms:
            self._late.inc(max(part.events - self._closed_events.get(part.name, 0), 0))
            self._discard([part])

    def close(self, partitions: Collection[Partition], deadline: float) -> bool:
        """Judge the windows that are over. False if time ran out before all were."""
        series, before_ms, is_done = self._series, self._next_ms, True
        marks = [mark for mark in map(self._ledger.marks.get, partitions) if mark]
        if sum(series.id in mark.starts for mark in marks) == len(partitions):
            slowest_ms = min(mark.clock_ms or 0 for mark in marks)
            until_ms = series.window_of(slowest_ms - series.settings.grace_ms)
            is_done = self._close_until(until_ms, marks, deadline)
        if self._next_ms != before_ms:
            self._judges.save(self._next_ms)
            self._writer.put(
                WriteStage.PROGRESS, ClosedWindows(series_id=series.id, next_ms=self._next_ms)
            )
        self.gauges.show_progress(self._next_ms)
        return is_done

    def _close_until(self, until_ms: int, marks: Sequence[Checkpoint], deadline: float) -> bool:
        series, interval_ms = self._series, self._series.settings.interval_ms
        if until_ms <= self._next_ms:
            return True
        bands = series.bands()
        began_ms = series.window_of(min(mark.starts[series.id].began_ms for mark in marks))
        filled = sorted((start for start in self._parts if start >= self._next_ms), reverse=True)
        while self._next_ms < until_ms:
            # Empty windows that no band covers are only counted, however many there are.
            from_ms = max(self._next_ms, began_ms)
            start_ms = min([*filled[-1:], *self._first_covered(bands, from_ms), until_ms])
            if start_ms > from_ms:
                self.gauges.count_unjudged("no_band", (start_ms - from_ms) // interval_ms)
            self._next_ms = min(start_ms + interval_ms, until_ms)
            if start_ms == until_ms:
                break
            parts = list(self._parts[filled.pop()].values()) if filled[-1:] == [start_ms] else []
            self._judges.judge(start_ms, parts, bands, self._doubt(start_ms, marks))
            self._discard(parts)
            if time.monotonic() > deadline:
                break
        return self._next_ms >= until_ms

    def _first_covered(self, bands: dict[str, BandDocument], from_ms: int) -> list[int]:
        """For each band, the start of the first window from here on that it covers."""
        spans = (
            (max(from_ms, -self._series.window_of(-each.start_ms)), each.end_ms)
            for each in bands.values()
        )
        return [start_ms for start_ms, end_ms in spans if start_ms < end_ms]

    def _doubt(self, start_ms: int, marks: Sequence[Checkpoint]) -> Reason | None:
        """Why this window's totals may be short through no fault of the traffic."""
        interval_ms = self._series.settings.interval_ms
        if any(start_ms < mark.starts[self._series.id].whole_from_ms for mark in marks):
            return "partial"
        for from_ms, until_ms in {outage for mark in marks for outage in mark.outages}:
            overlap_ms = min(until_ms, start_ms + interval_ms) - max(from_ms, start_ms)
            if overlap_ms > _TELLING_OUTAGE_SHARE * interval_ms:
                return "outage"
        return None

    def _discard(self, parts: Collection[PartialTotals]) -> None:
        closed = self._closed_events
        for part in parts:
            closed[part.name] = part.events
            self._writer.delete(part)
        if len(closed) > 2 * _PARTS_REMEMBERED:
            self._closed_events = dict(list(closed.items())[-_PARTS_REMEMBERED:])
