"""Checking that Kafka answers, and that the topics which a process reads can be read."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any

from confluent_kafka import KafkaError
from confluent_kafka.admin import AclOperation

from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.runtime.health import Health

_EVERY_SECONDS = 1
# Longer than Kafka takes by default to move a dead broker's partitions, which is 9 s.
_MAX_GRACE_SECONDS = 15


def grace_seconds(clients: Clients) -> float:
    """How long trouble with Kafka may last before it counts as a problem."""
    return min(2 * clients.timeout_seconds, _MAX_GRACE_SECONDS)


class TopicHealth:
    def __init__(
        self, clients: Clients, cluster: Cluster, health: Health, topics: Iterable[str]
    ) -> None:
        self._clients = clients
        self._cluster = cluster
        self._health = health
        self._grace_seconds = grace_seconds(clients)
        self._topics = list(topics)
        self._requests: dict[str, Future[Any]] = {}
        self._due_at = 0.0
        self._cause = ""
        self._led: dict[str, set[int]] = {}  # By topic, the partitions that have a leader.
        self.is_reachable = True  # False from the first request that is not answered at once.
        self.unreadable: set[str] = set()  # Topics that it has found fault with.

    def has_leader(self, partition: Partition) -> bool:
        """As of the latest answer, or True before the first."""
        return partition.topic not in self._led or partition.number in self._led[partition.topic]

    def poll(self) -> None:
        """Never blocks."""
        if time.monotonic() < self._due_at:
            return
        self._due_at = time.monotonic() + _EVERY_SECONDS
        self.is_reachable = not self._requests
        for topic in self._topics:
            request = self._requests.get(topic)
            if request and request.done():
                self.is_reachable |= self._check(topic, request)
            if not request or request.done():
                self._requests[topic] = self._cluster.describe(topic)
        brokers = ",".join(self._clients.settings.brokers)
        cause = self._clients.last_failure or self._cause or "it does not answer"
        detail = None if self.is_reachable else f"cannot reach Kafka at {brokers}: {cause}"
        self._health.report("kafka", detail, grace_seconds=self._grace_seconds)

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Keeps polling while the caller is too busy to."""
        done = Event()

        def keep_polling() -> None:
            while not done.wait(_EVERY_SECONDS):
                self.poll()

        (thread := Thread(target=keep_polling, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _check(self, topic: str, request: Future[Any]) -> bool:
        """Report on the topic. False if Kafka gave no answer."""
        is_missing = is_denied = False
        leaderless = []
        if error := request.exception():
            code, self._cause = error.args[0].code(), error.args[0].str()
            is_missing = code == KafkaError.UNKNOWN_TOPIC_OR_PART
            is_denied = code == KafkaError.TOPIC_AUTHORIZATION_FAILED
            if not (is_missing or is_denied):
                return False
            self._led[topic] = set()
        else:
            description = request.result()
            allowed = description.authorized_operations or ()
            # It was described, so a list without DESCRIBE is from a broker that does not fill it.
            is_denied = AclOperation.DESCRIBE in allowed and AclOperation.READ not in allowed
            led = self._led[topic] = {each.id for each in description.partitions if _is_led(each)}
            leaderless = [each.id for each in description.partitions if each.id not in led]
        detail = None
        if is_missing:
            detail = f"topic {topic!r} does not exist; run 'rulecast topics create'"
        elif leaderless:
            detail = f"{topic}[{leaderless[0]}] has no leader; start a broker that holds it"
        denial = f"may not read topic {topic!r}; grant READ on it" if is_denied else None
        (self.unreadable.add if detail or denial else self.unreadable.discard)(topic)
        self._health.report("topic", detail, subject=topic, grace_seconds=self._grace_seconds)
        self._health.report("access", denial, subject=topic)
        return True


def _is_led(partition: Any) -> bool:
    """The demo's broker names no leaders."""
    return not hasattr(partition, "leader") or bool(partition.leader and partition.leader.id >= 0)
