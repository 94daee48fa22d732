"""Counting the partitions that this watcher reads, for every series."""

from collections.abc import Callable, Collection, Mapping, Sequence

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
from rulecast_stream.services.watcher.series_aggregator import SeriesAggregator
from rulecast_stream.services.watcher.staged_writer import StagedWriter, WriteStage
from rulecast_stream.services.watcher.state_store import StateStore

# Each series has a cost per batch, so a trickle of events is gathered first.
_GATHER_MS = 250
_SHORTEST_QUIET_MS = 1000
_SKEW_MS = 1000  # A time further ahead than this says nothing of a partition's progress.
_OLDEST_MS = 10**11  # 1973. Anything before is a clock that was never set.
_TOPIC_BITS = 32


class PartitionAggregator:
    def __init__(
        self,
        settings: Settings,
        series: Sequence[WatchedSeries],
        ledger: StateStore,
        metrics: WatcherMetrics,
    ) -> None:
        self._time_field = settings.time_field
        self._topics = {topic: n << _TOPIC_BITS for n, topic in enumerate(settings.watched_topics)}
        self._ledger = ledger
        self._counts = [
            SeriesAggregator(each, ledger, settings.secrets, metrics) for each in series
        ]
        fields = [field for each in series for field in each.settings.fields]
        self._scanner = Scanner([*fields, *filter(None, [self._time_field])])
        self._rejects = RejectedEvents(metrics.skipped_events, "skipped")
        self._lanes: dict[int, PartitionState] = {}
        self._gathered: list[MessageBatch] = []
        self._gathered_events = self._gathered_since_ms = 0
        self._gather_events = 0
        self.next_offsets: Mapping[Partition, int] = {}

    def take(self, arrival: Assignment) -> None:
        """The ledger must have been read to its end since the partition was assigned."""
        partition = arrival.partition
        counts, number = self._counts_of(partition.topic), self._number(partition)
        quiet_ms = max(min(each.series.settings.grace_ms for each in counts), _SHORTEST_QUIET_MS)
        left, ids = self._ledger.marks.get(partition), {each.series.id for each in counts}
        self._lanes[number] = lane = PartitionState(arrival, left, ids, quiet_ms)
        for count in counts:
            count.take(number, lane.mark)

    def release(self, partitions: Collection[Partition]) -> None:
        for partition in partitions:
            if self._lanes.pop(self._number(partition), None):
                for count in self._counts_of(partition.topic):
                    count.release(self._number(partition))
        whole, gone = MessageBatch.join(self._gathered), set(partitions)
        places = zip(whole.topics, map(Message.partition, whole.messages), strict=True)
        kept = whole.take([row for row, place in enumerate(places) if place not in gone])
        self._gathered, self._gathered_events = [kept] if kept else [], len(kept)

    def note_gap(self, partition: Partition) -> None:
        self._lanes[self._number(partition)].note_gap()

    def gather(self, batch: MessageBatch) -> None:
        if not self._gathered:
            self._gathered_since_ms = now_ms()
            self._gather_events = batch_size(batch.values) // 2
        self._gathered.append(batch)
        self._gathered_events += len(batch)

    @property
    def has_gathered_enough(self) -> bool:
        return bool(self._gathered) and (
            self._gathered_events >= self._gather_events
            or now_ms() - self._gathered_since_ms >= _GATHER_MS
        )

    def count(self) -> None:
        """Add up what was gathered. Its partitions must have been taken."""
        if not self._gathered:
            return
        batch = MessageBatch.join(self._gathered)
        self._gathered, self._gathered_events = [], 0
        scan = self._scanner.scan(batch.values)
        self._rejects.note(batch, scan.rejected)
        times_ms, lanes = batch.times_ms(scan.columns, self._time_field), self._lanes_of(batch)
        offsets = np.fromiter(map(Message.offset, batch.messages), np.int64, len(batch))
        keep = self._admit(lanes, offsets, times_ms, scan.readable)
        masks: dict[tuple[str, ...], Mask] = {tuple(self._topics): keep}
        for count in self._counts:
            if (topics := count.series.topics) not in masks:
                wanted = [self._topics[topic] >> _TOPIC_BITS for topic in topics]
                masks[topics] = keep & np.isin(lanes >> _TOPIC_BITS, wanted)
            count.add(scan.columns, times_ms, masks[topics], lanes, offsets)

    def advance(self, topic: str, answer: EndOffsets, reached: Callable[[Partition], int]) -> None:
        self.count()
        for lane in self._lanes.values():
            if lane.partition.topic == topic:
                lane.advance(answer, reached)

    def write(self, writer: StagedWriter) -> None:
        """Write what accounts for every event that was gathered."""
        self.count()
        marks = [
            each.update_mark(self.next_offsets[each.partition]) for each in self._lanes.values()
        ]
        for count in self._counts:
            for part in count.changed_parts():
                writer.put(WriteStage.TOTALS, part)
        for mark in marks:
            writer.put(WriteStage.PROGRESS, mark)

    def _admit(self, lanes: Indexes, offsets: Indexes, times_ms: Indexes, readable: Mask) -> Mask:
        """Give the rows that are no repeats, and set each partition's clock by them."""
        read_ms, keep = now_ms(), readable.copy()
        closed_ms = min(self._ledger.frontier_ms(count.series.id) for count in self._counts)
        tame = (times_ms >= max(closed_ms - DAY_MS, _OLDEST_MS)) & (times_ms <= read_ms + _SKEW_MS)
        for number in np.unique(lanes).tolist():
            lane, rows = self._lanes[number], np.flatnonzero(lanes == number)
            keep[rows] &= lane.admit(offsets[rows])
            if len(heard := rows[keep[rows] & tame[rows]]):
                lane.clock.hear(times_ms[heard], read_ms)
        return keep

    def _lanes_of(self, batch: MessageBatch) -> Indexes:
        lanes = np.fromiter(map(Message.partition, batch.messages), np.int64, len(batch))
        if len(self._topics) > 1:
            lanes += np.fromiter(map(self._topics.get, batch.topics), np.int64, len(batch))
        return lanes

    def _number(self, partition: Partition) -> int:
        return self._topics[partition.topic] + partition.number

    def _counts_of(self, topic: str) -> list[SeriesAggregator]:
        return [count for count in self._counts if topic in count.series.topics]
