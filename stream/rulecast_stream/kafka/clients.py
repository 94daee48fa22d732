"""Building Kafka clients, so that the user's properties reach every one of them."""

import logging
import pkgutil
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, ClusterMetadata

from rulecast_stream.config.credentials import resolve
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import BrokerError, InvalidSettings
from rulecast_stream.rules.document import FORMATS

_Client = TypeVar("_Client")
_Result = TypeVar("_Result")
Properties = dict[str, Any]

PRODUCER_TUNING = {
    "compression.type": "lz4",
    "linger.ms": 2,  # Records come a batch at a time anyway, so waiting gains little.
    "message.timeout.ms": 30_000,
    "partitioner": "murmur2_random",  # A key gets the same partition as from Java's client.
    "queue.buffering.max.kbytes": 65_536,
}
_PRODUCER = PRODUCER_TUNING | {"enable.idempotence": True, "delivery.report.only.error": True}
CONSUMER_TUNING = {
    # At the default of a second, a consumer with a backlog sleeps most of the time.
    "fetch.queue.backoff.ms": 3,
    # An eighth of the default, so that events are still in the processor's cache when read.
    "queued.max.messages.kbytes": 8192,
    "fetch.wait.max.ms": 100,
}
_CONSUMER = CONSUMER_TUNING | {
    "auto.offset.reset": "earliest",
    "auto.commit.interval.ms": 500,
    "enable.auto.offset.store": False,
}
# Kafka 4's group protocol (KIP-848) takes these from the broker, and refuses them here.
_CLASSIC_GROUP = {
    "partition.assignment.strategy": "cooperative-sticky",
    # It outlasts a failover. A member that gave up would rejoin, and wait out its own old session.
    "session.timeout.ms": 20_000,
    "heartbeat.interval.ms": 1000,
}

# By default Kafka misses a broker after 9 s, and must first elect a controller if it was that too.
_FAILOVER_SECONDS = 15
_LOG_EVERY_SECONDS = 30

log = logging.getLogger(__name__)

_library_log = logging.getLogger("librdkafka")
# All clients get the same properties, so each warns of some. Failures also reach `_on_error`, and
# one warning sums up the requests in flight that timed out.
_NEEDLESS_LOG = re.compile(r"^(CONFWARN|FAIL)|Request in flight \(after")
_library_log.addFilter(lambda record: not _NEEDLESS_LOG.search(record.getMessage()))


class Clients:
    def __init__(self, settings: Settings, role: str) -> None:
        self.settings = settings
        self.role = role
        self.timeout_seconds = settings.broker_timeout.total_seconds()
        self.last_failure = ""
        self.fatal_error = ""  # Once set, one of the clients can never work again.
        self._broker_addresses: dict[int, str] = {}
        self._logged_at: dict[int, float] = {}
        self._user_properties: Properties = resolve(settings.kafka, "kafka")
        self._instance_id = self._user_properties.pop("group.instance.id", None)
        if hook := settings.oauth_hook:
            try:
                self._user_properties["oauth_cb"] = pkgutil.resolve_name(hook)
            except (ImportError, AttributeError, ValueError) as error:
                raise InvalidSettings(f"oauth_hook: cannot load {hook!r}: {error}") from None

    @property
    def group(self) -> str:
        return f"{self.settings.name}-{self.role}"

    @property
    def protocol(self) -> str:
        return self.settings.kafka.get("security.protocol", "plaintext").lower()

    @property
    def is_classic(self) -> bool:
        """False under Kafka 4's group protocol."""
        return self.settings.kafka.get("group.protocol", "classic") == "classic"

    @property
    def is_static(self) -> bool:
        """Whether a member keeps its partitions while it restarts."""
        return bool(self._instance_id)

    @property
    def is_cooperative(self) -> bool:
        """Whether a rebalance hands over only the partitions that move."""
        strategy = self.settings.kafka.get("partition.assignment.strategy", "cooperative")
        return "cooperative" in strategy

    def add_brokers(self, metadata: ClusterMetadata) -> None:
        """Later clients start from these too, and requests wait for one to replace another."""
        addresses = {
            each.id: ("[{}]:{}" if ":" in str(each.host) else "{}:{}").format(each.host, each.port)
            for each in metadata.brokers.values()
        }
        self._broker_addresses = self._broker_addresses | addresses  # Other threads read it.
        if len(self._broker_addresses) > 1:
            self.timeout_seconds = self.settings.broker_timeout.total_seconds() + _FAILOVER_SECONDS

    def producer(self, defaults: Properties | None = None) -> Producer:
        return self._build(Producer, _PRODUCER | (defaults or {}))

    def group_consumer(self, worker: int = 0, callbacks: Properties | None = None) -> Consumer:
        """A consumer for this role's group."""
        unique = {"group.instance.id": f"{self._instance_id}-{worker}"} if self._instance_id else {}
        if self.role == "scorer" and "client.id" not in self._user_properties:
            # It tells `rules publish` which documents this scorer reads.
            unique["client.id"] = f"{self.group}-format{FORMATS[-1]}"
        return self._consumer({"group.id": self.group} | unique | (callbacks or {}))

    def standalone_consumer(self) -> Consumer:
        """A consumer that is assigned partitions by hand and commits nothing."""
        return self._consumer(
            {"group.id": self.group, "enable.auto.commit": False, "enable.partition.eof": True}
        )

    def admin(self) -> AdminClient:
        # It knows every topic of the cluster, and `Admin` refreshes those that it needs.
        rarely = {"topic.metadata.refresh.interval.ms": 300_000}
        return self._build(AdminClient, rarely | {"reconnect.backoff.max.ms": 1000})

    def explain(self, error: KafkaError, topic: str | None = None) -> str:
        """A consumer's error. Kafka's own words for a denial name no resource or operation."""
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return f"this user may not READ group {self.group!r}"
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED and topic:
            return f"this user may not READ topic {topic!r}"
        return error.str()

    def log_error(self, error: KafkaError, topic: str | None = None) -> None:
        """Log a failure that the client retries by itself, without repeating it every second."""
        if error.fatal() or error.code() == KafkaError._FATAL:
            self.fatal_error = error.str()
            return
        now = time.monotonic()
        if now - self._logged_at.get(error.code(), -_LOG_EVERY_SECONDS) >= _LOG_EVERY_SECONDS:
            self._logged_at[error.code()] = now
            log.warning("Kafka: %s", self.explain(error, topic))

    @contextmanager
    def translate_errors(self, action: str) -> Iterator[None]:
        """Turn a failed request into a `BrokerError` that says what was being done."""
        try:
            yield
        except KafkaException as error:
            raise BrokerError(f"cannot {action}: {self.explain(error.args[0])}") from None

    def _consumer(self, overrides: Properties) -> Consumer:
        defaults = _CONSUMER | (_CLASSIC_GROUP if self.is_classic else {})
        return self._build(Consumer, defaults, overrides)

    def _build(
        self,
        client_class: Callable[[Properties], _Client],
        defaults: Properties,
        overrides: Properties | None = None,
    ) -> _Client:
        others = self._broker_addresses.values() if len(self._broker_addresses) > 1 else ()
        timeout_ms = int(self.settings.broker_timeout.total_seconds() * 1000)
        common = {
            "bootstrap.servers": ",".join(dict.fromkeys([*self.settings.brokers, *others])),
            # A broker whose machine is lost closes no connection, and the default is a minute.
            "socket.timeout.ms": min(max(timeout_ms, 2000), 60_000),
            "client.id": self.group,
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            # It finds added partitions and new leaders, and by default comes every five minutes.
            "topic.metadata.refresh.interval.ms": 3000,
            "metadata.max.age.ms": 900_000,  # It would otherwise shrink to three refreshes.
            "error_cb": self._on_error,
            "logger": _library_log,
        }
        try:
            return client_class(common | defaults | self._user_properties | (overrides or {}))
        except KafkaException as error:
            raise InvalidSettings(f"kafka: {error.args[0].str()}") from None

    def _on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.last_failure = error.str()
            self.log_error(error)


def retry(seconds: float, request: Callable[..., _Result], *arguments: object) -> _Result:
    """Retry for `seconds`: a new cluster or topic refuses requests until its leaders are up."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return request(*arguments)
        except KafkaException:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
