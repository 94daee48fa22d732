"""Polling a topic's end offsets, and recording an outage when the broker does not respond."""

import logging
import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from confluent_kafka import KafkaException, TopicPartition

from rulecast_stream.core.time import now_ms, to_iso
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.services.watcher.state_records import Outage, PartitionCheckpoint

log = logging.getLogger(__name__)

MAX_OUTAGES = 20
MIN_OUTAGE_MS = 2000  # Producers retry through a shorter one, such as a planned leader change.

_WAIT_SECONDS = 0.25
_RECONNECT_MS = 10_000  # librdkafka's longest wait between two tries; Java's is shorter.
_NEW_LEADER_MS = 1000  # A producer that has lost a leader asks for the next at least each second.


class EndOffsets(NamedTuple):
    """Whatever was written before `requested_ms` lies before these ends."""

    requested_ms: int
    topic_id: str
    ends: dict[Partition, int]
    outages: tuple[Outage, ...]
    leader_epochs: Mapping[Partition, int]


class EndOffsetPoller:
    """Keeps `latest` current from a thread, so that a busy main loop never looks like an outage.

    `checkpoints` are the topic's last ones, and `was_down` says that Kafka was down at start-up.
    `report` is told why no window can close, or None.
    """

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        every_seconds: float,
        report: Callable[[str | None], None],
        *,
        checkpoints: Collection[PartitionCheckpoint],
        was_down: bool,
    ) -> None:
        self.latest: EndOffsets | None = None
        self._cluster = cluster
        self._topic = topic
        self._every_seconds = every_seconds
        self._report = report
        self._checkpoints = checkpoints
        self._was_down = was_down
        self._outages: tuple[Outage, ...] = ()
        self._leaders: list[int | None] = []
        self._failure = ""
        self._waits = self._unreachable_waits = 0
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="watcher", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.is_set():
            from_ms = self.latest.requested_ms if self.latest else now_ms()
            leaders, self._failure = self._leaders, "it does not answer"
            self._waits = self._unreachable_waits = 0
            while not (end_offsets := self._request()):
                if self._closed.wait(_WAIT_SECONDS):
                    return
                self._count_wait()
            if self._waits * _WAIT_SECONDS * 1000 >= MIN_OUTAGE_MS:
                end_offsets = self._request() or end_offsets  # The leaders were read before it.
                is_failover = self._leaders != leaders and 2 * self._unreachable_waits < self._waits
                self._record_outage(from_ms, "did not answer", is_failover=is_failover)
            elif self.latest and self._has_missed_outage(self.latest, end_offsets):
                self._record_outage(from_ms, "may have been down while this watcher was suspended")
            if not self.latest:
                self._record_earlier_outage(end_offsets)
            self.latest = end_offsets._replace(outages=self._outages)
            self._report(None)
            self._closed.wait(self._every_seconds)

    def _request(self) -> EndOffsets | None:
        requested_ms, cluster, topic = now_ms(), self._cluster, self._topic
        try:
            description = self._await(cluster.describe(topic))
            partitions = (TopicPartition(topic, each.id) for each in description.partitions)
            answers = {
                Partition(topic, key.partition): self._await(future)
                for key, future in cluster.request_end_offsets(partitions).items()
            }
        except KafkaException as error:
            self._failure = error.args[0].str()
            return None
        if not answers:  # It is still being created.
            return None
        leaders = (getattr(each, "leader", None) for each in description.partitions)
        self._leaders = [leader and leader.id for leader in leaders]
        ends = {partition: each.offset for partition, each in answers.items()}
        epochs = {partition: each.leader_epoch for partition, each in answers.items()}
        return EndOffsets(requested_ms, str(description.topic_id), ends, (), epochs)

    def _await(self, future: Future[Any]) -> Any:
        while not wait([future], _WAIT_SECONDS).done:
            self._count_wait()
        return future.result()

    def _count_wait(self) -> None:
        """Counts timeouts, not elapsed time, so that a suspended process reports no outage."""
        self._waits += 1
        if self._cluster.is_reachable:
            self._report(
                f"no window of {self._topic} closes until Kafka tells where its partitions end "
                f"({self._failure}); see 'rulecast doctor'"
            )
        else:  # The consume loop reports that.
            self._unreachable_waits += 1
            self._report(None)

    def _has_missed_outage(self, before: EndOffsets, after: EndOffsets) -> bool:
        unwatched_ms = now_ms() - before.requested_ms - 1000 * self._every_seconds
        return unwatched_ms > _RECONNECT_MS and after.leader_epochs != before.leader_epochs

    def _record_earlier_outage(self, end_offsets: EndOffsets) -> None:
        """A broker that stops, however briefly, changes the epochs of the partitions it leads."""
        has_new_leader = any(
            each.leader_epoch not in (None, end_offsets.leader_epochs.get(each.source))
            for each in self._checkpoints
            if each.topic_id == end_offsets.topic_id
        )
        last_seen_ms = max((each.clock_ms or 0 for each in self._checkpoints), default=0)
        if last_seen_ms and (self._was_down or has_new_leader):
            self._record_outage(last_seen_ms, "may have been down while no watcher ran")

    def _record_outage(self, from_ms: int, what: str, *, is_failover: bool = False) -> None:
        """Extend it until producers are back. Their reconnect backoff grew with its length."""
        back_ms = now_ms()
        backoff_ms = _NEW_LEADER_MS if is_failover else min(2 * (back_ms - from_ms), _RECONNECT_MS)
        outage = Outage(from_ms, back_ms + backoff_ms)
        self._outages = (*self._outages, outage)[-MAX_OUTAGES:]
        log.warning(
            "Kafka %s; the windows of %s from %s to %s get no verdict",
            what,
            self._topic,
            *map(to_iso, outage),
        )
