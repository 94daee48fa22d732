"""How far a consumer is behind, measured without ever waiting for the broker."""

import time
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import Consumer, TopicPartition
from prometheus_client import Gauge

from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.messages import Partition

_EVERY_SECONDS = 2


class LagMonitor:
    """Asks the broker for end offsets, since the client's cached ones go stale while paused."""

    def __init__(self, cluster: Cluster, gauge: Gauge) -> None:
        self._cluster = cluster
        self._gauge = gauge
        self._ends: dict[TopicPartition, Future[Any]] = {}
        self.due_at = 0.0  # On the monotonic clock. Until then, `update` has nothing to do.

    def update(self, consumer: Consumer, next_offsets: Mapping[Partition, int]) -> None:
        if self._ends:
            if all(end.done() for end in self._ends.values()):
                self._export(consumer, next_offsets)
        elif next_offsets:
            partitions = (TopicPartition(*each) for each in next_offsets)
            self._ends = self._cluster.request_end_offsets(partitions)

    def remove(self, partition: Partition) -> None:
        self._gauge.remove(partition.topic, str(partition.number))

    def _export(self, consumer: Consumer, next_offsets: Mapping[Partition, int]) -> None:
        ends, self._ends = self._ends, {}
        self.due_at = time.monotonic() + _EVERY_SECONDS
        for key, end in ends.items():
            partition = Partition(key.topic, key.partition)
            if partition not in next_offsets:
                continue
            # Only the client's position moves past the markers that end transactions.
            position = max(next_offsets[partition], consumer.position([key])[0].offset)
            if end.exception() or (position < 0 and end.result().offset):
                self.remove(partition)  # An unknown lag is not exported as zero.
            else:
                self._gauge.labels(*partition).set(max(end.result().offset - max(position, 0), 0))
