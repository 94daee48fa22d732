"""Reaching the cluster, and making sure that Rulecast's topics exist as it needs them."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (
    AclOperation,
    ClusterMetadata,
    ConfigResource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from rulecast_stream.core.errors import BrokerError
from rulecast_stream.core.time import DAY_MS, HOUR_MS
from rulecast_stream.kafka.clients import Clients, retry
from rulecast_stream.runtime.stop import StopFlag

log = logging.getLogger(__name__)

# Only closed segments are compacted, and by default one stays open for a week.
_CONTROL_CONFIG = {"cleanup.policy": "compact", "segment.ms": str(3_600_000)}
# A starting watcher reads all of it. Retention clears abandoned keys, and outlasts any window.
_STATE_CONFIG = {
    "cleanup.policy": "compact,delete",
    "segment.ms": str(300_000),
    "delete.retention.ms": str(HOUR_MS),
    "retention.ms": str(70 * DAY_MS),
}
_WINDOWS_CONFIG = {"cleanup.policy": "delete", "retention.ms": str(7 * DAY_MS)}
_ATTEMPT_SECONDS = 1.0


class Cluster:
    """Connects at once. Raises `BrokerError` after `wait_seconds`, or `Stopped` on a stop."""

    def __init__(
        self, clients: Clients, wait_seconds: float | None = None, stop: StopFlag | None = None
    ) -> None:
        self._clients = clients
        self._settings = clients.settings
        self._admin = clients.admin()
        self._metadata = self._connect(wait_seconds or clients.timeout_seconds, stop or StopFlag())

    def has(self, topic: str) -> bool:
        return topic in self._metadata.topics

    def partitions(self, topic: str) -> list[int]:
        return sorted(self._metadata.topics[topic].partitions)

    def describe(self, topic: str) -> Future[Any]:
        self._admin.poll(0)  # Unserved errors and log lines would pile up.
        return self._admin.describe_topics(
            TopicCollection([topic]),
            include_authorized_operations=True,
            request_timeout=self._clients.timeout_seconds,
        )[topic]

    def denied(self, topic: str, operations: set[AclOperation]) -> set[AclOperation]:
        """Those of the operations that the broker says this user may not do."""
        with self._clients.translate_errors(f"look up topic {topic!r}"):
            allowed = self.describe(topic).result().authorized_operations
        return set() if allowed is None else operations - set(allowed)

    def topic_id(self, topic: str) -> str:
        """It changes when the topic is deleted and created again."""
        with self._clients.translate_errors(f"look up topic {topic!r}"):
            return str(self.describe(topic).result().topic_id)

    def request_end_offsets(
        self, partitions: Iterable[TopicPartition]
    ) -> dict[TopicPartition, Future[Any]]:
        """Does not block. Each result's `offset` is the one that the next message will get."""
        self._admin.poll(0)
        wanted = {partition: OffsetSpec.latest() for partition in partitions}
        return self._admin.list_offsets(wanted, request_timeout=self._clients.timeout_seconds)

    def refresh(self) -> None:
        self._metadata = self._connect(self._clients.timeout_seconds, StopFlag())

    def require(self, topics: Iterable[str]) -> None:
        """Create what is missing, unless the settings forbid it; then it is an error."""
        topics = list(topics)
        self.refresh()
        missing = [topic for topic in topics if not self.has(topic)]
        if missing and not self._settings.new_topics.automatic:
            raise BrokerError(f"topic {missing[0]!r} does not exist; run 'rulecast topics create'")
        for topic in self.create(topics):
            log.info("Created topic %s", topic)

    def create(self, topics: Iterable[str]) -> list[str]:
        """Create the missing ones and return their names. The control topic must be compacted."""
        topics = list(topics)
        self.refresh()
        created = [topic for topic in topics if not self.has(topic) and self._create_topic(topic)]
        self.await_topics(topics)
        if self._settings.control_topic in topics:
            self.check_compaction()
        return created

    def await_topics(self, topics: list[str]) -> None:
        """Block until brokers list the topics, which is a moment after their creation."""
        deadline = time.monotonic() + self._clients.timeout_seconds
        self.refresh()
        while absent := [topic for topic in topics if not self._has_partitions(topic)]:
            if time.monotonic() > deadline:
                raise BrokerError(f"topic {absent[0]!r} was created but has not appeared")
            time.sleep(0.05)
            self.refresh()

    def cleanup_policy(self, topic: str) -> str:
        def fetch() -> str:
            resource = ConfigResource(ResourceType.TOPIC, topic)
            answers = self._admin.describe_configs([resource], request_timeout=timeout)
            return str(answers[resource].result()["cleanup.policy"].value)

        timeout = self._clients.timeout_seconds
        with self._clients.translate_errors(f"verify that topic {topic!r} is compacted"):
            return retry(_ATTEMPT_SECONDS, fetch)

    def check_compaction(self) -> None:
        topic = self._settings.control_topic
        try:
            policy = self.cleanup_policy(topic)
        except BrokerError as error:
            log.warning("%s", error)  # Reading a topic's settings is a permission of its own.
            return
        if policy != "compact":
            raise BrokerError(
                f"the control topic {topic!r} has cleanup.policy={policy}, so Kafka would expire "
                "the rules; set it to exactly 'compact'"
            )

    def _connect(self, wait_seconds: float, stop: StopFlag) -> ClusterMetadata:
        deadline = time.monotonic() + wait_seconds
        attempt_seconds = _ATTEMPT_SECONDS
        while True:
            try:
                return self._admin.list_topics(timeout=attempt_seconds)
            except KafkaException as error:
                self._admin.poll(0)  # Delivers the cause, such as a refused connection.
                stop.check()
                if (left := deadline - time.monotonic()) <= 0:
                    brokers = ",".join(self._settings.brokers)
                    cause = self._clients.last_failure or error.args[0].str()
                    raise BrokerError(f"cannot reach Kafka at {brokers}: {cause}") from None
                # Short timeouts keep shutdown prompt. They grow, to let a large cluster answer.
                attempt_seconds = min(attempt_seconds + _ATTEMPT_SECONDS, left + 0.1, 5)

    def _create_topic(self, topic: str) -> bool:
        """False if another process created it first."""
        timeout = self._clients.timeout_seconds
        wanted = self._settings.new_topics
        single_partition = {
            self._settings.control_topic: _CONTROL_CONFIG,
            self._settings.state_topic: _STATE_CONFIG,
        }
        configs = single_partition | {self._settings.windows_topic: _WINDOWS_CONFIG}
        with self._clients.translate_errors(f"create topic {topic!r}"):
            request = NewTopic(
                topic,
                1 if topic in single_partition else wanted.partitions,
                wanted.replication_factor or min(3, len(self._metadata.brokers)),
                config=configs.get(topic, {}),
            )
            try:
                self._admin.create_topics([request], request_timeout=timeout)[topic].result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise
                return False
        return True

    def _has_partitions(self, topic: str) -> bool:
        return self.has(topic) and bool(self.partitions(topic))
