"""Polling a topic's end offsets, and recording an outage when the broker does not respond."""

import logging
import threading
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from confluent_kafka import KafkaException, TopicPartition

from rulecast_stream.core.time import now_ms, to_iso
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.services.watcher.state_records import Outage

log = logging.getLogger(__name__)

MAX_OUTAGES = 20
MIN_OUTAGE_MS = 2000  # Producers retry through a shorter one, such as a leader election.

_WAIT_SECONDS = 0.25
_WARN_EVERY_MS = 60_000
_RECONNECT_MS = 10_000  # librdkafka's longest wait between two tries; Java's is shorter.


class EndOffsets(NamedTuple):
    """Whatever was written before `requested_ms` lies before these ends."""

    requested_ms: int
    topic_id: str
    ends: dict[Partition, int]
    outages: tuple[Outage, ...]


class EndOffsetPoller:
    """Keeps `latest` current from a thread, so that a busy main loop never looks like an outage."""

    def __init__(
        self, cluster: Cluster, topic: str, every_seconds: float, outage: Outage | None = None
    ) -> None:
        self.latest: EndOffsets | None = None
        self._cluster = cluster
        self._topic = topic
        self._every_seconds = every_seconds
        self._outages: tuple[Outage, ...] = ()
        self._warned_ms = self._waits = 0
        if outage:
            self._record_outage(*outage)
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="watcher", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.is_set():
            first_requested_ms, self._waits = now_ms(), 0
            while not (end_offsets := self._request()):
                if self._closed.wait(_WAIT_SECONDS):
                    return
                self._waits += 1
            if self._waits * _WAIT_SECONDS * 1000 >= MIN_OUTAGE_MS:
                from_ms = self.latest.requested_ms if self.latest else first_requested_ms
                self._record_outage(from_ms, now_ms())
            self.latest = end_offsets._replace(outages=self._outages)
            self._closed.wait(self._every_seconds)

    def _request(self) -> EndOffsets | None:
        requested_ms, cluster, topic = now_ms(), self._cluster, self._topic
        try:
            description = self._await(cluster.describe(topic))
            partitions = (TopicPartition(topic, each.id) for each in description.partitions)
            ends = {
                Partition(topic, key.partition): self._await(future).offset
                for key, future in cluster.request_end_offsets(partitions).items()
            }
        except (KafkaException, ValueError) as error:  # The latter if it has no partitions yet.
            if requested_ms - self._warned_ms >= _WARN_EVERY_MS:
                self._warned_ms = requested_ms
                log.warning("No window of %s closes until Kafka answers: %s", topic, error)
            return None
        return EndOffsets(requested_ms, str(description.topic_id), ends, ())

    def _await(self, future: Future[Any]) -> Any:
        """Counts timeouts, not elapsed time, so that a suspended process reports no outage."""
        while not wait([future], _WAIT_SECONDS).done:
            self._waits += 1
        return future.result()

    def _record_outage(self, from_ms: int, back_ms: int) -> None:
        """Extend it by the producers' reconnect backoff, which grew with its length."""
        until_ms = back_ms + min(2 * (back_ms - from_ms), _RECONNECT_MS)
        self._outages = (*self._outages, Outage(from_ms, until_ms))[-MAX_OUTAGES:]
        log.warning(
            "Kafka did not answer for %s; its windows from %s to %s get no verdict",
            self._topic,
            to_iso(from_ms),
            to_iso(until_ms),
        )
