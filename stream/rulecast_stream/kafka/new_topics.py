"""Creating a topic with enough replicas, and with those of its settings that the broker takes."""

import logging
import time
from concurrent.futures import Future
from itertools import combinations
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AclOperation, ClusterMetadata, NewTopic, ResourceType

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import BrokerError
from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import DAY_MS, HOUR_MS
from rulecast_stream.kafka.admin import Admin, error_code
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.permissions import TOPIC, Permission
from rulecast_stream.runtime.stop import StopFlag

log = logging.getLogger(__name__)

REPLICAS = 3

_COMPACTED = {"cleanup.policy": "compact"}
_REFUSED = KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST
_REPLICATION_SETTINGS = "default.replication.factor", "offsets.topic.replication.factor"
_RESEND_SECONDS = 3  # A second copy of a slow request would find that the topic exists.


class TopicSpec(NamedTuple):
    partitions: int
    required: dict[str, str]
    optional: dict[str, str]  # These only save space or time.

    @classmethod
    def of(cls, topic: str, settings: Settings) -> "TopicSpec":
        # Only closed segments are compacted, and by default one stays open for a week.
        if topic == settings.control_topic:
            return cls(1, _COMPACTED, {"segment.ms": str(HOUR_MS)})
        if topic == settings.state_topic:  # A starting watcher reads all of it.
            return cls(1, _COMPACTED, {"segment.ms": "300000", "delete.retention.ms": str(HOUR_MS)})
        if topic == settings.windows_topic:
            return cls(settings.new_topics.partitions, {}, _expiring(days=7))
        if topic == settings.incidents_topic:
            return cls(settings.new_topics.partitions, {}, _expiring(days=30))
        if topic in (settings.totals_topic, settings.snapshots_topic):  # Enough for a weekend.
            return cls(1, {}, _expiring(days=3))
        return cls(settings.new_topics.partitions, {}, {})

    def configs(self) -> list[dict[str, str]]:
        """The required settings with each subset of the optional ones, the largest first."""
        sizes = range(len(self.optional), -1, -1)
        subsets = (each for size in sizes for each in combinations(self.optional.items(), size))
        return [self.required | dict(each) for each in subsets]


def _expiring(days: int) -> dict[str, str]:
    """Only closed segments are deleted."""
    retention = {"retention.ms": str(days * DAY_MS), "segment.ms": str(DAY_MS)}
    return {"cleanup.policy": "delete"} | retention


def known_brokers(metadata: ClusterMetadata) -> set[int]:
    """Those that are up, and those that are down and hold a replica."""
    partitions = (each for topic in metadata.topics.values() for each in topic.partitions.values())
    return set(metadata.brokers).union(*(each.replicas for each in partitions))


class TopicCreator:
    """Waits up to `wait_seconds` for brokers that are down, rather than make too few replicas."""

    def __init__(self, clients: Clients, admin: Admin, wait_seconds: float, stop: StopFlag) -> None:
        self._clients = clients
        self._admin = admin
        self._wait_seconds = wait_seconds
        self._stop = stop

    def create(self, topic: str) -> bool:
        """False if another process created it first."""
        deadline, has_logged = time.monotonic() + self._wait_seconds, False
        chosen = self._clients.settings.new_topics.replication_factor
        while True:
            # Kafka also counts brokers that are down, so it is asked for the most first.
            replicas = chosen or REPLICAS
            with self._clients.translate_errors(f"create topic {topic!r}"):
                while (created := self._create(topic, replicas)) is None:
                    metadata = self._admin.metadata(self._clients.timeout_seconds, self._stop)
                    if chosen or self._has_brokers(replicas, metadata):
                        break
                    replicas -= 1
                else:
                    return created
            problem = (
                f"topic {topic!r} needs {pluralize(replicas, 'replica')}, and Kafka has "
                f"{pluralize(len(metadata.brokers), 'broker')} up"
            )
            if time.monotonic() > deadline:
                raise BrokerError(
                    f"{problem}; start the others, or set new_topics.replication_factor"
                )
            if not has_logged:
                log.warning("Waiting for more brokers: %s", problem)
                has_logged = True
            self._stop.wait(0.5)
            self._stop.check()

    def _create(self, topic: str, replicas: int) -> bool | None:
        """As `create`, or None if there are too few brokers."""
        spec = TopicSpec.of(topic, self._clients.settings)
        for config in spec.configs():
            answer = self._send(NewTopic(topic, spec.partitions, replicas, config=config))
            if (code := error_code(answer)) not in _REFUSED:
                break
        if code == KafkaError.INVALID_REPLICATION_FACTOR:
            return None
        if code == KafkaError.TOPIC_ALREADY_EXISTS:
            return False
        if code == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise BrokerError(
                f"topic {topic!r} does not exist, and this user may not "
                f"{Permission(AclOperation.CREATE, TOPIC, topic)}; run 'rulecast topics create' "
                "as one who may"
            )
        shape = f"{pluralize(spec.partitions, 'partition')} and {pluralize(replicas, 'replica')}"
        if code in _REFUSED and (refusal := answer.exception()):
            needs = "".join(f", and {key}={value}" for key, value in spec.required.items())
            raise BrokerError(
                f"Kafka refuses topic {topic!r} with {shape}{needs}: {refusal.args[0].str()}; "
                "change [new_topics], or create it with your provider's tools"
            )
        answer.result()
        refused = " and ".join(key for key in spec.optional if key not in config)
        note = f", without {refused}, which Kafka refused" if refused else ""
        log.info("Created topic %s with %s%s", topic, shape, note)
        return True

    def _send(self, request: NewTopic) -> Future[Any]:
        return self._admin.request(
            lambda client, left: client.create_topics([request], request_timeout=left),
            resend_seconds=_RESEND_SECONDS,
        )[request.topic]

    def _has_brokers(self, count: int, metadata: ClusterMetadata) -> bool:
        """Whether the cluster is meant to have that many, though some may be down or yet to start.

        A cluster of one broker has had to lower the replicas of its offsets topic, or no group
        could work on it.
        """
        if len(known_brokers(metadata)) >= count:
            return True
        try:
            configs = self._admin.configs(ResourceType.BROKER, str(metadata.orig_broker_id))
        except KafkaException:  # Few users may read them. A group's coordinator tells the same.
            (group,) = self._admin.describe_groups([self._clients.group]).values()
            return error_code(group) == KafkaError.COORDINATOR_NOT_AVAILABLE
        return any(int(configs.get(key) or 1) >= count for key in _REPLICATION_SETTINGS)
