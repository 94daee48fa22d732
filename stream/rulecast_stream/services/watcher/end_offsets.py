"""Asking the broker where a topic's partitions end, and noticing when it does not answer."""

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

OUTAGES_KEPT = 20
SHORTEST_OUTAGE_MS = 2000  # Producers ride out a change of leader.

_WAIT_SECONDS = 0.25
_WARN_EVERY_MS = 60_000
_RECONNECT_MS = 10_000  # librdkafka's longest wait between two tries; Java's is shorter.


class EndOffsets(NamedTuple):
    """Whatever was written before `asked_ms` lies before these ends."""

    asked_ms: int
    topic_id: str
    ends: dict[Partition, int]
    outages: tuple[Outage, ...]


class EndOffsetPoller:
    """It has a thread of its own, so that a busy watcher does not mistake itself for an outage."""

    def __init__(
        self, cluster: Cluster, topic: str, every_seconds: float, outage: Outage | None = None
    ) -> None:
        self.answer: EndOffsets | None = None
        self._cluster = cluster
        self._topic = topic
        self._every_seconds = every_seconds
        self._outages: tuple[Outage, ...] = ()
        self._warned_ms = self._waits = 0
        if outage:
            self._note(*outage)
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="watcher", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.is_set():
            first_asked_ms, self._waits = now_ms(), 0
            while not (answer := self._ask()):
                if self._closed.wait(_WAIT_SECONDS):
                    return
                self._waits += 1
            if self._waits * _WAIT_SECONDS * 1000 >= SHORTEST_OUTAGE_MS:
                self._note(self.answer.asked_ms if self.answer else first_asked_ms, now_ms())
            self.answer = answer._replace(outages=self._outages)
            self._closed.wait(self._every_seconds)

    def _ask(self) -> EndOffsets | None:
        asked_ms, cluster, topic = now_ms(), self._cluster, self._topic
        try:
            if cluster.is_embedded:
                topic_id, numbers = cluster.topic_id(topic), cluster.partitions(topic)
            else:
                found = self._await(cluster.describe(topic))
                topic_id, numbers = str(found.topic_id), [each.id for each in found.partitions]
            asked = cluster.ask_ends(TopicPartition(topic, number) for number in numbers)
            ends = {
                Partition(topic, at.partition): self._await(end).offset for at, end in asked.items()
            }
        except (KafkaException, ValueError) as error:  # The latter if it has no partitions yet.
            if asked_ms - self._warned_ms >= _WARN_EVERY_MS:
                self._warned_ms = asked_ms
                log.warning("No window of %s closes until Kafka answers: %s", topic, error)
            return None
        return EndOffsets(asked_ms, topic_id, ends, ())

    def _await(self, future: Future[Any]) -> Any:
        """Waits are counted and not timed, so that a frozen process blames no broker."""
        while not wait([future], _WAIT_SECONDS).done:
            self._waits += 1
        return future.result()

    def _note(self, from_ms: int, back_ms: int) -> None:
        """Producers come back later than the broker, after a wait that grew with the outage."""
        until_ms = back_ms + min(2 * (back_ms - from_ms), _RECONNECT_MS)
        self._outages = (*self._outages, Outage(from_ms, until_ms))[-OUTAGES_KEPT:]
        log.warning(
            "Kafka did not answer for %s; its windows from %s to %s get no verdict",
            self._topic,
            to_iso(from_ms),
            to_iso(until_ms),
        )
