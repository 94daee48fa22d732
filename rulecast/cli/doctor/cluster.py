"""Checking the broker, the credentials and the topics."""

from collections.abc import Iterator

from confluent_kafka.admin import AclOperation, TopicMetadata

from rulecast.cli.common.connection import Connection
from rulecast.cli.doctor.result import FAIL, OK, WARN, CheckResult
from rulecast_stream.core.errors import BrokerError, OutputFailed
from rulecast_stream.core.text import pluralize
from rulecast_stream.kafka.new_topics import REPLICAS, known_brokers
from rulecast_stream.kafka.permissions import TOPIC, Permission
from rulecast_stream.kafka.schema_registry import RegistryDecoder

_FIXES_BY_CAUSE = {
    "authentication": "check sasl.mechanism, sasl.username and sasl.password under [kafka]",
    "certificate": "set ssl.ca.location under [kafka] to the authority that signed the broker's",
    "ssl": "check security.protocol under [kafka] against the listener's",
    "disconnected": "check security.protocol under [kafka] against the listener's",
}


def unreachable(error: BrokerError) -> CheckResult:
    fixes = (fix for cause, fix in _FIXES_BY_CAUSE.items() if cause in str(error).lower())
    return CheckResult(
        FAIL, str(error), next(fixes, "start Kafka, or set 'brokers' to its address")
    )


def check_topics(connection: Connection) -> Iterator[CheckResult]:
    settings, cluster = connection.settings, connection.cluster
    login = " and accepts the credentials" if "sasl" in connection.clients.protocol else ""
    yield CheckResult(OK, f"Kafka answers at {','.join(settings.brokers)}{login}")
    brokers = known_brokers(cluster.metadata)
    if down := ", ".join(map(str, sorted(brokers - cluster.metadata.brokers.keys()))):
        yield CheckResult(WARN, f"Brokers that hold replicas are down: {down}", "start them")
    wanted = settings.new_topics.replication_factor or min(REPLICAS, len(brokers))
    for topic in settings.all_topics:
        if cluster.has(topic):
            yield _replicas(cluster.metadata.topics[topic], wanted)
        elif not cluster.denied([Permission(AclOperation.DESCRIBE, TOPIC, topic)]):
            # A site need not run a watcher, and one that starts makes its own topics.
            yield CheckResult(
                WARN if topic in settings.watcher_topics else FAIL,
                f"Topic {topic} does not exist",
                "run 'rulecast topics create'",
            )
    if cluster.has(settings.control_topic):
        yield _compaction(connection, settings.control_topic, ["compact"], "rules")
    if cluster.has(settings.state_topic):
        policies = ["compact", "compact,delete", "delete,compact"]
        yield _compaction(connection, settings.state_topic, policies, "the watchers' state")


def check_registry(connection: Connection) -> Iterator[CheckResult]:
    if properties := connection.settings.schema_registry:
        try:
            RegistryDecoder(properties).check()
            yield CheckResult(OK, "Schema Registry answers")
        except OutputFailed as error:
            yield CheckResult(
                FAIL, str(error), "check url and the credentials under [schema_registry]"
            )


def _replicas(listed: TopicMetadata, wanted: int) -> CheckResult:
    topic, partitions = listed.topic, listed.partitions.values()
    if leaderless := [each for each in partitions if each.leader < 0]:
        what = f"Partition {leaderless[0].id} of topic {topic} has no leader"
        holders = " or ".join(map(str, leaderless[0].replicas))
        return CheckResult(FAIL, what, f"start broker {holders}")
    replicas = min((len(each.replicas) for each in partitions), default=0)
    what = f"Topic {topic} has {len(partitions)} partition(s) and {pluralize(replicas, 'replica')}"
    if replicas >= wanted:
        return CheckResult(OK, what)
    return CheckResult(
        WARN,
        f"{what}, not {wanted}, so it survives the loss of fewer brokers",
        f"list {wanted} brokers as the replicas of each partition in a file, and run "
        "kafka-reassign-partitions.sh --execute --reassignment-json-file FILE",
    )


def _compaction(connection: Connection, topic: str, policies: list[str], held: str) -> CheckResult:
    try:
        policy = connection.cluster.cleanup_policy(topic)
    except BrokerError as error:
        return CheckResult(WARN, str(error), "grant this user DescribeConfigs on it")
    if policy in policies:
        return CheckResult(OK, f"Topic {topic} is compacted")
    fix = f"kafka-configs.sh --alter --topic {topic} --add-config cleanup.policy=compact"
    return CheckResult(
        FAIL, f"Topic {topic} has cleanup.policy={policy}, which expires {held}", fix
    )
