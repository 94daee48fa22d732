"""Gathering polled events, and scanning them once for steps and for every series."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.batch import MessageBatch, batch_size
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.kafka.rejected_events import RejectedEvents

# Counting has a cost per batch, so a trickle of events is buffered first.
_MAX_BUFFER_MS = 250
_TOPIC_BITS = 32


class Slots:
    """A *slot* is a topic's index and a partition's number in one integer, for use in arrays."""

    def __init__(self, topics: Sequence[str]) -> None:
        self._firsts = {topic: index << _TOPIC_BITS for index, topic in enumerate(topics)}

    def of_partition(self, partition: Partition) -> int:
        return self._firsts[partition.topic] + partition.number

    def of_batch(self, batch: MessageBatch) -> Indexes:
        slots = np.fromiter(map(Message.partition, batch.messages), np.int64, len(batch))
        if len(self._firsts) > 1:
            slots += np.fromiter(map(self._firsts.get, batch.topics), np.int64, len(batch))
        return slots

    def in_topics(self, slots: Indexes, topics: Collection[str]) -> Mask:
        if len(topics) == len(self._firsts):
            return np.ones(len(slots), np.bool_)
        return np.isin(slots >> _TOPIC_BITS, [self._firsts[each] >> _TOPIC_BITS for each in topics])

    def numbers(self, slots: Indexes) -> Indexes:
        return slots & ((1 << _TOPIC_BITS) - 1)


class ScannedEvents(NamedTuple):
    batch: MessageBatch
    columns: Columns
    readable: Mask
    slots: Indexes
    offsets: Indexes
    rows_by_slot: dict[int, Indexes]


class EventBuffer:
    def __init__(self, topics: Sequence[str], rejects: RejectedEvents) -> None:
        self._slots = Slots(topics)
        self._rejects = rejects
        self._scanner = Scanner([])
        self._batches: list[MessageBatch] = []
        self._events = self._since_ms = self._limit = 0

    def use(self, fields: Iterable[str]) -> None:
        self._scanner = Scanner(list(fields))

    def add(self, batch: MessageBatch) -> None:
        if not self._batches:
            self._since_ms, self._limit = now_ms(), batch_size(batch.values) // 2
        self._batches.append(batch)
        self._events += len(batch)

    def drop(self, partitions: Collection[Partition]) -> None:
        buffered, dropped = MessageBatch.join(self._batches), set(partitions)
        sources = zip(buffered.topics, map(Message.partition, buffered.messages), strict=True)
        kept = buffered.take([row for row, source in enumerate(sources) if source not in dropped])
        self._batches, self._events = [kept] if kept else [], len(kept)

    @property
    def is_due(self) -> bool:
        return bool(self._batches) and (
            self._events >= self._limit or now_ms() - self._since_ms >= _MAX_BUFFER_MS
        )

    def scan(self) -> ScannedEvents | None:
        """Take out the buffered events, if there are any."""
        if not self._batches:
            return None
        batch = MessageBatch.join(self._batches)
        self._batches, self._events = [], 0
        scan = self._scanner.scan(batch.values)
        self._rejects.record(batch, scan.rejected)
        slots = self._slots.of_batch(batch)
        offsets = np.fromiter(map(Message.offset, batch.messages), np.int64, len(batch))
        rows = {slot: np.flatnonzero(slots == slot) for slot in np.unique(slots).tolist()}
        return ScannedEvents(batch, scan.columns, scan.readable, slots, offsets, rows)
