"""The incidents that a command can see: those on the topic, and those in the version store."""

from collections.abc import Sequence
from contextlib import closing

from rulecast.cli.common.connection import VERSION_WAIT_SECONDS, Connection
from rulecast.cli.common.terminal import print_warning
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.core.text import format_names, shorten
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.control.verdicts import published_verdicts
from rulecast_stream.kafka.incident_topic import IncidentReader, ReceivedIncident, keep_latest
from rulecast_trainer.release.incident_store import IncidentStore
from rulecast_trainer.release.known_incidents import (
    KnownIncident,
    keep_ms,
    unexpired,
    with_verdicts,
)
from rulecast_trainer.release.store_access import StoreAccess


def read_known(connection: Connection) -> list[KnownIncident]:
    """Oldest first. It writes nothing, and does without a store that fails."""
    latest: dict[str, ReceivedIncident] = {}
    access = StoreAccess(connection.settings, VERSION_WAIT_SECONDS)
    keep_latest(latest, access.attempt(lambda store: IncidentStore(store.root).load()) or ())
    if access.problem:
        print_warning(f"only the incidents on the topic are known: {access.problem}")
    with closing(IncidentReader(connection.clients, connection.cluster)) as reader:
        keep_latest(latest, reader.catch_up())
        if not (latest or reader.has_topic):
            raise InvalidSettings(
                f"topic {connection.settings.incidents_topic!r} does not exist; "
                "check the setting 'name', or start a watcher"
            )
    verdicts = published_verdicts(connection.control_entries())
    kept = unexpired(latest, verdicts, now_ms() - keep_ms(connection.settings))
    return with_verdicts(kept, verdicts)


def find_incident(incidents: Sequence[KnownIncident], start: str) -> KnownIncident:
    """By its id, or by a start that no other id has."""
    found = [each for each in incidents if each.record.id == start] or [
        each for each in incidents if start and each.record.id.startswith(start)
    ]
    if not found:
        raise InvalidSettings(
            f"there is no incident {shorten(start)}; 'rulecast incidents list --since all' has all"
        )
    if len(found) > 1:
        names = format_names([each.record.id for each in found])
        raise InvalidSettings(f"several incidents start with {shorten(start)}: {names}")
    return found[0]
