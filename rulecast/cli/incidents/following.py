"""`incidents tail`: following the topic, and printing what is news."""

from collections.abc import Collection
from contextlib import closing

from rulecast.cli.common.incident_text import incident_line
from rulecast_stream.detectors.finding import SEVERITIES
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.incident_topic import IncidentReader, ReceivedIncident, keep_latest
from rulecast_stream.runtime.stop import StopFlag

_POLL_SECONDS, _TOPIC_WAIT_SECONDS = 0.1, 1
_MAX_REMEMBERED = 100_000


class IncidentNews:
    """Tells the records that a person wants from those that only count more events, or repeat."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, tuple[str, str, bool]]] = {}

    def is_news(self, record: IncidentRecord) -> bool:
        state = record.status, record.severity, record.is_normal
        updated_ms, known = self._seen.get(record.id, (0, None))
        if record.updated_ms < updated_ms:
            return False
        self._seen[record.id] = record.updated_ms, state
        if len(self._seen) > _MAX_REMEMBERED:
            del self._seen[next(iter(self._seen))]
        return state != known


def follow_incidents(
    clients: Clients,
    cluster: Cluster,
    stop: StopFlag,
    severities: Collection[str] = SEVERITIES,
    *,
    as_json: bool = False,
) -> None:
    """Prints the open incidents, then all news until a stop. It waits for the topic to exist."""
    news = IncidentNews()

    def show(record: IncidentRecord) -> None:
        if record.severity in severities:
            print(record.to_json().decode() if as_json else incident_line(record), flush=True)

    with closing(IncidentReader(clients, cluster)) as reader:
        latest: dict[str, ReceivedIncident] = {}
        keep_latest(latest, reader.catch_up())
        for record in sorted((x.record for x in latest.values()), key=lambda x: x.updated_ms):
            if news.is_news(record) and record.status == "open":
                show(record)
        del latest
        while not stop.requested:
            for record, _ in reader.poll() if reader.has_topic else reader.catch_up():
                if news.is_news(record):
                    show(record)
            stop.wait(_POLL_SECONDS if reader.has_topic else _TOPIC_WAIT_SECONDS)
