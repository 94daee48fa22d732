"""Reading the incidents topic from its start, whether or not it exists yet."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from confluent_kafka.admin import AclOperation

from rulecast_stream.core.errors import BrokerError, InvalidDocument, OutputFailed
from rulecast_stream.core.text import shorten
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.incidents.record_file import parse_incident
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.control.topic import ControlEntry, ControlReader
from rulecast_stream.kafka.permissions import TOPIC, Permission

log = logging.getLogger(__name__)


class ReceivedIncident(NamedTuple):
    record: IncidentRecord
    written_ms: int  # By the clock. The record's own times are those of its events.

    def replaces(self, other: "ReceivedIncident | None") -> bool:
        """After a crash the watcher writes earlier states again."""
        return other is None or self._recency > other._recency

    @property
    def _recency(self) -> tuple[int, bool, int]:
        return self.record.updated_ms, self.record.status == "resolved", self.written_ms


def keep_latest(latest: dict[str, ReceivedIncident], received: Iterable[ReceivedIncident]) -> None:
    for each in received:
        if each.replaces(latest.get(each.record.id)):
            latest[each.record.id] = each


class IncidentReader:
    """A record that is no incident is logged and skipped."""

    def __init__(self, clients: Clients, cluster: Cluster) -> None:
        self._clients = clients
        self._cluster = cluster
        self._topic = clients.settings.incidents_topic
        self._reader: ControlReader | None = None

    @property
    def has_topic(self) -> bool:
        """As of the last `catch_up`."""
        return self._reader is not None

    def catch_up(self) -> Iterator[ReceivedIncident]:
        """Block until the topic's present end is reached, and give the new records."""
        self._cluster.refresh()
        exists = self._cluster.has(self._topic)
        if not (exists and self._reader):
            self.close()
            if denied := self._cluster.denied([Permission(AclOperation.READ, TOPIC, self._topic)]):
                raise BrokerError(f"this user may not {denied[0]}")
            if exists:
                self._reader = ControlReader(self._clients, self._cluster, self._topic)
        return self._parse(self._reader.catch_up() if self._reader else ())

    def poll(self) -> Iterator[ReceivedIncident]:
        """The records that have arrived, without blocking. Only `catch_up` finds a new topic."""
        return self._parse(self._reader.poll() if self._reader else ())

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    def _parse(self, entries: Iterable[ControlEntry]) -> Iterator[ReceivedIncident]:
        for entry in entries:
            try:
                if entry.value is not None:
                    yield ReceivedIncident(parse_incident(entry.value), entry.written_ms)
            except InvalidDocument as error:
                log.warning("Skipped %s in %s: %s", shorten(entry.kind), self._topic, error)


def read_open_incidents(clients: Clients, cluster: Cluster) -> list[IncidentRecord]:
    """Blocks to read the whole topic, and raises `OutputFailed`."""
    latest: dict[str, ReceivedIncident] = {}
    try:
        with closing(IncidentReader(clients, cluster)) as reader:
            keep_latest(latest, reader.catch_up())
    except BrokerError as error:
        raise OutputFailed(str(error)) from None
    return [each.record for each in latest.values() if each.record.status == "open"]
