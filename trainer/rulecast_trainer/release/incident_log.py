"""The trainer's incidents: copied from their topic to the version store, until they expire."""

import logging
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from rulecast_stream.config.hash_key import use_stored_hash_key
from rulecast_stream.core.errors import InvalidData, InvalidDocument
from rulecast_stream.core.time import now_ms
from rulecast_stream.incidents.exclusions import Exclusions
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.control.topic import ControlEntry, write_entries
from rulecast_stream.kafka.control.verdicts import VERDICTS, VerdictHistory, parse_verdicts
from rulecast_stream.kafka.incident_topic import IncidentReader, ReceivedIncident, keep_latest
from rulecast_stream.storage.atomic_folder import AtomicFolder
from rulecast_stream.storage.locations import FileInfo, list_tree
from rulecast_trainer.release.incident_store import IncidentStore
from rulecast_trainer.release.known_incidents import (
    KnownIncident,
    exclusions_of,
    keep_ms,
    unexpired,
    with_verdicts,
)
from rulecast_trainer.release.publisher import VERDICT_RECORDS, Publisher

log = logging.getLogger(__name__)


class IncidentLog:
    """Its methods block. They raise if Kafka or the store fails, so nothing is trained blind."""

    def __init__(self, clients: Clients, cluster: Cluster, publisher: Publisher) -> None:
        self._clients = clients
        self._settings = clients.settings
        self._publisher = publisher
        self._reader = IncidentReader(clients, cluster)
        self._store = IncidentStore(publisher.store.root)
        self._latest: dict[str, ReceivedIncident] = {}
        self._verdicts: dict[str, VerdictHistory] = {}
        self._synced: dict[str, object] = {}  # What topic and store held when each was read.

    def exclusions(self) -> Exclusions:
        """What training must leave out now."""
        return exclusions_of(self.refresh(), self._settings.secrets)

    def refresh(self) -> list[KnownIncident]:
        """Store what is new, delete what has expired, and return all incidents, oldest first."""
        keep_latest(self._latest, self._store.load())
        keep_latest(self._latest, self._reader.catch_up())
        since_ms = now_ms() - keep_ms(self._settings)
        on_topic, files = self._publisher.topic_records(VERDICTS), self._verdict_files()
        for name in self._latest.keys() & (on_topic.keys() | files.keys()):
            self._sync_verdicts(name, on_topic.get(name), files.get(name, []))
        self._latest = unexpired(self._latest, self._verdicts, since_ms)
        self._store.save(self._latest)
        for name in (on_topic.keys() | files.keys()) - self._latest.keys():
            self._expire_verdicts(name, on_topic.get(name), files.get(name, []), since_ms)
        known = with_verdicts(self._latest, self._verdicts)
        if any(each.exclusion.has_hashes for each in known):
            use_stored_hash_key(self._settings)
        return known

    def close(self) -> None:
        self._reader.close()

    def _verdict_files(self) -> dict[str, list[FileInfo]]:
        folder, files = self._publisher.store.root / VERDICT_RECORDS.folder, defaultdict(list)
        for file in list_tree(folder):
            files[unquote(file.path.parts[len(folder.parts)])].append(file)
        return dict(files)

    def _sync_verdicts(self, name: str, entry: ControlEntry | None, files: list[FileInfo]) -> None:
        """Only after a change: there can be thousands, and each takes several requests."""
        if self._synced.get(name) == (entry, files):
            return
        in_force = entry
        try:
            in_force = self._publisher.sync(VERDICT_RECORDS, name).entries.get(VERDICTS)
        except InvalidData as error:
            log.error("%s", error)
        with suppress(InvalidDocument):
            self._verdicts[name] = parse_verdicts(in_force)
        self._synced[name] = entry, files

    def _expire_verdicts(
        self, name: str, entry: ControlEntry | None, files: list[FileInfo], since_ms: int
    ) -> None:
        """Those of an incident that is gone. A reason may name an address or an account."""
        times_ms = [entry.written_ms] if entry else [x.modified_ns // 1_000_000 for x in files]
        if max(times_ms) >= since_ms:
            return
        with suppress(InvalidDocument):
            if parse_verdicts(entry).in_force == "confirmed":  # Another store has the incident.
                return
        root = self._publisher.store.root
        # A journal without its records cannot be read, so those go last.
        for file in sorted(files, key=lambda each: each.path.parent.name == "records"):
            AtomicFolder(root).delete("/".join(file.path.parts[len(root.parts) :]))
        for folder in {each.path.parent for each in files if isinstance(each.path, Path)}:
            with suppress(OSError):
                folder.rmdir()
                folder.parent.rmdir()
        if entry:
            write_entries(self._clients, [entry._replace(value=None, written_ms=now_ms())])
        self._verdicts.pop(name, None)
        self._synced.pop(name, None)
