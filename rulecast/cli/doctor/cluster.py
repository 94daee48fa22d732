"""Checking the broker, the credentials and the topics."""

from collections.abc import Iterator

from confluent_kafka.admin import AclOperation

from rulecast.cli.common.connection import Connection
from rulecast.cli.doctor.result import FAIL, OK, WARN, CheckResult
from rulecast_stream.core.errors import BrokerError, OutputFailed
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
    for topic in settings.all_topics:
        if not cluster.has(topic):
            fix = "run 'rulecast topics create', or allow this user to describe it"
            yield CheckResult(FAIL, f"Topic {topic} does not exist", fix)
            continue
        needed = {AclOperation.READ} if topic in settings.event_topics else {AclOperation.WRITE}
        needed |= {AclOperation.READ} if topic == settings.control_topic else set()
        if denied := sorted(each.name for each in cluster.denied(topic, needed)):
            what = " or ".join(denied)
            fix = f"grant it, unless the processes that {what} it log in as another user"
            yield CheckResult(WARN, f"This user may not {what} topic {topic}", fix)
        else:
            yield CheckResult(
                OK, f"Topic {topic} has {len(cluster.partitions(topic))} partition(s)"
            )
    if cluster.has(settings.control_topic):
        yield _compaction(connection)


def check_registry(connection: Connection) -> Iterator[CheckResult]:
    if properties := connection.settings.schema_registry:
        try:
            RegistryDecoder(properties).check()
            yield CheckResult(OK, "Schema Registry answers")
        except OutputFailed as error:
            yield CheckResult(
                FAIL, str(error), "check url and the credentials under [schema_registry]"
            )


def _compaction(connection: Connection) -> CheckResult:
    topic = connection.settings.control_topic
    try:
        policy = connection.cluster.cleanup_policy(topic)
    except BrokerError as error:
        return CheckResult(WARN, str(error), "grant this user DescribeConfigs on it")
    if policy == "compact":
        return CheckResult(OK, f"Topic {topic} is compacted")
    fix = f"kafka-configs.sh --alter --topic {topic} --add-config cleanup.policy=compact"
    return CheckResult(FAIL, f"Topic {topic} has cleanup.policy={policy}, which expires rules", fix)
