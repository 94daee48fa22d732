"""One watcher's share of the work on declared series.

It aggregates its own partitions, and writes their partial totals to the state topic, which all
members read. The member that has partition 0 of a series' first topic is that series' leader: it
merges the partial totals, closes windows and checks them against the bands.
"""

import logging
import time
from collections.abc import Collection, Mapping

from rulecast_stream.columns.columns import Mask
from rulecast_stream.config.settings import Settings
from rulecast_stream.kafka.control.series import PublishedSeries, series_of
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.watcher.end_offsets import EndOffsets
from rulecast_stream.services.watcher.event_buffer import ScannedEvents, Slots
from rulecast_stream.services.watcher.partition_state import Assignment
from rulecast_stream.services.watcher.partition_states import PartitionStates
from rulecast_stream.services.watcher.removed_series import RemovedSeries
from rulecast_stream.services.watcher.series import WatchedSeries
from rulecast_stream.services.watcher.series_aggregator import SeriesAggregator
from rulecast_stream.services.watcher.staged_writer import StagedWriter, WriteStage
from rulecast_stream.services.watcher.state_records import (
    PartialTotals,
    PartitionCheckpoint,
    StateRecord,
)
from rulecast_stream.services.watcher.state_store import StateStore
from rulecast_stream.services.watcher.window_closer import WindowCloser

log = logging.getLogger(__name__)

_MAX_CLOSING_SECONDS = 0.5  # In one turn, so that a long backlog of windows stalls nothing.


class SeriesWatch:
    def __init__(
        self,
        settings: Settings,
        entries: list[ControlEntry],
        store: StateStore,
        writer: StagedWriter,
        metrics: WatcherMetrics,
    ) -> None:
        """`entries` are those of the control topic so far."""
        self._settings = settings
        self._store = store
        self._writer = writer
        self._metrics = metrics
        self._published = PublishedSeries()
        self._series = [
            WatchedSeries.from_settings(name, settings, self._published[name])
            for name in settings.series
        ]
        self._descriptions: dict[str, str] = {}
        self.apply(entries)
        self._aggregators = [
            SeriesAggregator(each, store, settings.secrets, metrics) for each in self._series
        ]
        self._slots = Slots(settings.event_topics)
        self.partitions = PartitionStates(self._slots, self._on_truncation)
        self._closers: dict[str, WindowCloser] = {}  # By id, for the series that it leads.
        self._removed = RemovedSeries(store, writer, [each.id for each in self._series])
        self._may_close = False
        self.fields = [field for each in self._series for field in each.settings.fields]

    def apply(self, entries: list[ControlEntry]) -> None:
        relevant = (each for each in entries if series_of(each.name) in self._settings.series)
        for refusal in self._published.apply(relevant):
            self._metrics.rejected_documents.inc()
            log.error("%s", refusal)
        for series in self._series:
            if (description := _describe(series)) != self._descriptions.get(series.name):
                self._descriptions[series.name] = description
                log.info("%s", description)

    def restore(self, assignments: Collection[Assignment]) -> None:
        """The store must have been read to its end since the partitions were assigned."""
        for assignment in assignments:
            partition = assignment.partition
            if own := [each for each in self._aggregators if partition.topic in each.series.topics]:
                previous = self._store.checkpoints.get(partition)
                grace_ms = min(each.series.settings.grace_ms for each in own)
                ids = {each.series.id for each in own}
                checkpoint = self.partitions.add(assignment, previous, ids, grace_ms)
                for aggregator in own:
                    aggregator.on_assign(self._slots.of_partition(partition), checkpoint)
        partitions = [each.partition for each in assignments]
        for series in self._series_led_by(partitions):
            self._start_leading(series)
        if not self._series and Partition(min(self._settings.event_topics), 0) in partitions:
            self._removed.retire()

    def on_revoke(self, partitions: Collection[Partition]) -> None:
        for slot in self.partitions.remove(partitions):
            for aggregator in self._aggregators:
                aggregator.on_revoke(slot)
        for series in self._series_led_by(partitions):
            self._stop_leading(series)

    def add(self, events: ScannedEvents) -> None:
        if not self._series:
            return
        times_ms = events.batch.times_ms(events.columns, self._settings.time_field)
        closed_ms = min(self._store.closed_until_ms(each.id) for each in self._series)
        keep = self.partitions.admit(events, times_ms, closed_ms)
        masks: dict[tuple[str, ...], Mask] = {}
        for aggregator in self._aggregators:
            if (topics := aggregator.series.topics) not in masks:
                masks[topics] = keep & self._slots.in_topics(events.slots, topics)
            aggregator.add(events.columns, times_ms, masks[topics], events.slots, events.offsets)

    def write(self, next_offsets: Mapping[Partition, int]) -> None:
        """Stage partial totals and checkpoints that cover every event so far."""
        checkpoints = self.partitions.checkpoints(next_offsets)
        for aggregator in self._aggregators:
            for totals in aggregator.changed_partials():
                self._writer.write_state(WriteStage.TOTALS, totals)
        for checkpoint in checkpoints:
            self._writer.write_state(WriteStage.PROGRESS, checkpoint)

    def rewrite_state(self) -> None:
        """The state topic has lost records, so write again those that are this member's."""
        for aggregator in self._aggregators:
            aggregator.mark_unsaved()
        for closer in self._closers.values():
            closer.save_all()

    def on_state_records(self, applied: list[StateRecord]) -> None:
        for record in applied:
            if isinstance(record, PartitionCheckpoint) and self._series:
                self._may_close = True
                first = self._series[0]
                ends_round = first.id in self._closers and record.source == first.leader_partition
                self._removed.on_checkpoint(record, ends_round=ends_round)
            elif isinstance(record, PartialTotals) and record.series_id in self._closers:
                self._closers[record.series_id].on_partial(record)

    def close_windows(self, ends: Mapping[str, EndOffsets]) -> None:
        if not self._may_close:
            return
        deadline, self._may_close = time.monotonic() + _MAX_CLOSING_SECONDS, False
        for series in self._series:
            if series.id not in self._closers:
                continue
            if self._closers[series.id].is_fenced:
                self._start_leading(series)
                self._may_close = True
                continue
            partitions = [each for topic in series.topics for each in ends[topic].ends]
            self._may_close |= not self._closers[series.id].close(partitions, deadline)

    def _on_truncation(self, slot: int) -> None:
        for aggregator in self._aggregators:
            aggregator.on_truncation(slot)

    def _stop_leading(self, series: WatchedSeries) -> None:
        if closer := self._closers.pop(series.id, None):
            closer.stop()

    def _start_leading(self, series: WatchedSeries) -> None:
        self._stop_leading(series)  # Its gauges may show keys that another leader has retired.
        self._closers[series.id] = WindowCloser(series, self._store, self._writer, self._metrics)

    def _series_led_by(self, partitions: Collection[Partition]) -> list[WatchedSeries]:
        return [each for each in self._series if each.leader_partition in partitions]


def _describe(series: WatchedSeries) -> str:
    if series.bands():
        return f"Series {series.name} has bands, and k is {series.k:g}"
    reason = "has bands only for other settings" if series.published.bands else "has no bands"
    return f"Series {series.name} {reason}; its windows get no verdict until the trainer sends some"
