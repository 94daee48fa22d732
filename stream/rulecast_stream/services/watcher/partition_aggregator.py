"""Aggregating the partitions that this watcher reads, for every series."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np
from confluent_kafka import Message

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, now_ms
from rulecast_stream.kafka.batch import MessageBatch, batch_size
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.kafka.rejected_events import RejectedEvents
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.watcher.end_offsets import EndOffsets
from rulecast_stream.services.watcher.partition_state import Assignment, PartitionState
from rulecast_stream.services.watcher.series import WatchedSeries
from rulecast_stream.services.watcher.series_aggregator import MAX_AHEAD_MS, SeriesAggregator
from rulecast_stream.services.watcher.staged_writer import StagedWriter, WriteStage
from rulecast_stream.services.watcher.state_store import StateStore

# Each series has a cost per batch, so a trickle of events is buffered first.
_MAX_BUFFER_MS = 250
_MIN_IDLE_TIMEOUT_MS = 1000
_SKEW_MS = 1000  # A time further ahead than this says nothing of a partition's progress.
_OLDEST_MS = 10**11  # 1973. Anything before is a clock that was never set.
_TOPIC_BITS = 32


class PartitionAggregator:
    """A *slot* is a topic's index and a partition's number in one integer, for use in arrays."""

    def __init__(
        self,
        settings: Settings,
        series: Sequence[WatchedSeries],
        store: StateStore,
        metrics: WatcherMetrics,
    ) -> None:
        self._time_field = settings.time_field
        topics = settings.series_topics
        self._first_slots = {topic: index << _TOPIC_BITS for index, topic in enumerate(topics)}
        self._store = store
        self._aggregators = [
            SeriesAggregator(each, store, settings.secrets, metrics) for each in series
        ]
        fields = [field for each in series for field in each.settings.fields]
        self._scanner = Scanner([*fields, *filter(None, [self._time_field])])
        self._rejects = RejectedEvents(metrics.skipped_events, "skipped")
        self._partitions: dict[int, PartitionState] = {}  # By slot.
        self._buffer: list[MessageBatch] = []
        self._buffered_events = self._buffered_since_ms = 0
        self._buffer_limit = 0
        self.next_offsets: Mapping[Partition, int] = {}

    def on_assign(self, assignment: Assignment) -> None:
        """The store must have been read to its end since the partition was assigned."""
        partition = assignment.partition
        aggregators, slot = self._aggregators_of(partition.topic), self._slot_of(partition)
        grace_ms = min(each.series.settings.grace_ms for each in aggregators)
        idle_timeout_ms = max(grace_ms, _MIN_IDLE_TIMEOUT_MS)
        previous = self._store.checkpoints.get(partition)
        ids = {each.series.id for each in aggregators}
        self._partitions[slot] = state = PartitionState(
            assignment, previous, ids, idle_timeout_ms, partial(self._on_truncation, slot)
        )
        for aggregator in aggregators:
            aggregator.on_assign(slot, state.checkpoint)

    def on_revoke(self, partitions: Collection[Partition]) -> None:
        for partition in partitions:
            if self._partitions.pop(self._slot_of(partition), None):
                for aggregator in self._aggregators_of(partition.topic):
                    aggregator.on_revoke(self._slot_of(partition))
        buffered, revoked = MessageBatch.join(self._buffer), set(partitions)
        sources = zip(buffered.topics, map(Message.partition, buffered.messages), strict=True)
        kept = buffered.take([row for row, source in enumerate(sources) if source not in revoked])
        self._buffer, self._buffered_events = [kept] if kept else [], len(kept)

    def on_offset_gap(self, partition: Partition) -> None:
        self._partitions[self._slot_of(partition)].on_offset_gap()

    def mark_unsaved(self) -> None:
        for aggregator in self._aggregators:
            aggregator.mark_unsaved()

    def buffer(self, batch: MessageBatch) -> None:
        if not self._buffer:
            self._buffered_since_ms = now_ms()
            self._buffer_limit = batch_size(batch.values) // 2
        self._buffer.append(batch)
        self._buffered_events += len(batch)

    @property
    def is_buffer_due(self) -> bool:
        return bool(self._buffer) and (
            self._buffered_events >= self._buffer_limit
            or now_ms() - self._buffered_since_ms >= _MAX_BUFFER_MS
        )

    def aggregate(self) -> None:
        """Add the buffered events to the totals. Call `on_assign` for their partitions first."""
        if not self._buffer:
            return
        batch = MessageBatch.join(self._buffer)
        self._buffer, self._buffered_events = [], 0
        scan = self._scanner.scan(batch.values)
        self._rejects.record(batch, scan.rejected)
        times_ms, slots = batch.times_ms(scan.columns, self._time_field), self._slots_of(batch)
        offsets = np.fromiter(map(Message.offset, batch.messages), np.int64, len(batch))
        keep = self._deduplicate_and_update_watermarks(
            slots, offsets, batch.kafka_times_ms, times_ms, scan.readable
        )
        masks: dict[tuple[str, ...], Mask] = {tuple(self._first_slots): keep}
        for aggregator in self._aggregators:
            if (topics := aggregator.series.topics) not in masks:
                wanted = [self._first_slots[topic] >> _TOPIC_BITS for topic in topics]
                masks[topics] = keep & np.isin(slots >> _TOPIC_BITS, wanted)
            aggregator.add(scan.columns, times_ms, masks[topics], slots, offsets)

    def advance_watermarks(
        self, topic: str, end_offsets: EndOffsets, position: Callable[[Partition], int]
    ) -> None:
        self.aggregate()
        for state in self._partitions.values():
            if state.partition.topic == topic:
                state.advance_watermark(end_offsets, position)

    def write(self, writer: StagedWriter) -> None:
        """Stage partial totals and checkpoints that cover every event so far."""
        self.aggregate()
        checkpoints = [
            each.update_checkpoint(self.next_offsets[each.partition])
            for each in self._partitions.values()
        ]
        for aggregator in self._aggregators:
            for totals in aggregator.changed_partials():
                writer.write_state(WriteStage.TOTALS, totals)
        for checkpoint in checkpoints:
            writer.write_state(WriteStage.PROGRESS, checkpoint)

    def _deduplicate_and_update_watermarks(
        self, slots: Indexes, offsets: Indexes, sent_ms: Indexes, times_ms: Indexes, readable: Mask
    ) -> Mask:
        """Return the readable rows that are not duplicates, and feed them to the watermarks."""
        read_ms, keep = now_ms(), readable.copy()
        closed_ms = min(self._store.closed_until_ms(each.series.id) for each in self._aggregators)
        earliest_ms = max(closed_ms - DAY_MS, _OLDEST_MS)
        plausible = (times_ms >= earliest_ms) & (times_ms <= read_ms + _SKEW_MS)
        if sent_ms.max() > read_ms + MAX_AHEAD_MS:  # After such a time no event would look new.
            sent_ms = np.where(sent_ms > read_ms + MAX_AHEAD_MS, 0, sent_ms)
        for slot in np.unique(slots).tolist():
            state, rows = self._partitions[slot], np.flatnonzero(slots == slot)
            keep[rows] &= state.deduplicate(offsets[rows], sent_ms[rows])
            if len(observed := rows[keep[rows] & plausible[rows]]):
                state.watermark.observe(times_ms[observed], read_ms)
        return keep

    def _on_truncation(self, slot: int) -> None:
        for aggregator in self._aggregators:
            aggregator.on_truncation(slot)

    def _slots_of(self, batch: MessageBatch) -> Indexes:
        slots = np.fromiter(map(Message.partition, batch.messages), np.int64, len(batch))
        if len(self._first_slots) > 1:
            slots += np.fromiter(map(self._first_slots.get, batch.topics), np.int64, len(batch))
        return slots

    def _slot_of(self, partition: Partition) -> int:
        return self._first_slots[partition.topic] + partition.number

    def _aggregators_of(self, topic: str) -> list[SeriesAggregator]:
        return [aggregator for aggregator in self._aggregators if topic in aggregator.series.topics]
