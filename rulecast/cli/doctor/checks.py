"""Running every check, in order."""

from collections.abc import Iterator
from pathlib import Path

from confluent_kafka.admin import AclOperation

from rulecast.cli.common.connection import Connection
from rulecast.cli.doctor import cluster, permissions, rules, storage
from rulecast.cli.doctor.result import FAIL, WARN, CheckResult
from rulecast_stream.core.errors import BrokerError, OutputFailed
from rulecast_stream.kafka.permissions import TOPIC, Permission


def run_checks(config: Path | None) -> Iterator[CheckResult]:
    connection = Connection(config)
    try:
        _ = connection.cluster
    except BrokerError as error:
        yield cluster.unreachable(error)
    else:
        for check in (
            cluster.check_topics,
            permissions.check_permissions,
            cluster.check_registry,
            _check_rules_if_readable,
        ):
            try:
                yield from check(connection)
            except (BrokerError, OutputFailed) as error:
                yield CheckResult(FAIL, str(error), "check this user's permissions, and try again")
    yield from storage.check_storage(connection.settings)


def _check_rules_if_readable(connection: Connection) -> Iterator[CheckResult]:
    """The archiver's user, for one, need not read the rules."""
    settings, kafka = connection.settings, connection.cluster
    topics = [settings.control_topic, *filter(kafka.has, settings.event_topics)]
    if denied := kafka.denied([Permission(AclOperation.READ, TOPIC, each) for each in topics]):
        what = f"The rules were not checked, since this user may not {denied[0]}"
        yield CheckResult(WARN, what, "run this again as a user who may")
    else:
        yield from rules.check_rules(connection)
