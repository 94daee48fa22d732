"""Incidents in the version store, where they outlast their topic's retention.

    incidents/ID.WRITTEN_MS.DIGEST.json    an incident's latest record

As everywhere in the store, no file is replaced: a new one is written, and then the old one deleted.
"""

import logging
from collections.abc import Mapping
from urllib.parse import quote

from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.incidents.record_file import parse_incident
from rulecast_stream.kafka.incident_topic import ReceivedIncident
from rulecast_stream.storage.atomic_folder import AtomicFolder
from rulecast_stream.storage.concurrency import map_concurrently
from rulecast_stream.storage.locations import Location, list_folder, read_if_exists
from rulecast_trainer.release.store import record_digest

log = logging.getLogger(__name__)

_FOLDER = "incidents"


class IncidentStore:
    def __init__(self, root: Location) -> None:
        self._folder = AtomicFolder(root)
        self._files: dict[str, ReceivedIncident | None] = {}  # By name. None: it cannot be used.

    def load(self) -> list[ReceivedIncident]:
        """What is stored now. An id may occur twice, after a crash. Each file is read only once."""
        names = [each.path.name for each in list_folder(self._folder.root / _FOLDER)]
        new = [name for name in names if name not in self._files]
        self._files.update(zip(new, map_concurrently(self._read, new), strict=True))
        self._files = {name: self._files[name] for name in names}
        # The record without its details, if a crash has left both.
        return sorted(filter(None, self._files.values()), key=lambda each: bool(each.record.reason))

    def save(self, incidents: Mapping[str, ReceivedIncident]) -> None:
        """Store these, by id, and delete every other record that was loaded."""
        present = {
            name
            for name, each in self._files.items()
            if each and each == incidents.get(each.record.id)
        }
        stored = {each.record.id for name in present if (each := self._files[name])}
        outdated = [name for name, each in self._files.items() if each and name not in present]
        self._files.update(
            map_concurrently(lambda each: self._write(incidents[each]), incidents.keys() - stored)
        )
        self._folder.delete_all(_FOLDER, outdated)
        for name in outdated:
            del self._files[name]

    def _write(self, incident: ReceivedIncident) -> tuple[str, ReceivedIncident]:
        content, start = incident.record.to_json(), quote(incident.record.id, safe="")[:100]
        name = f"{start}.{incident.written_ms}.{record_digest(content)[:12]}.json"
        self._folder.add(f"{_FOLDER}/{name}", content)
        return name, incident

    def _read(self, name: str) -> ReceivedIncident | None:
        path = self._folder.root / _FOLDER / name
        try:
            written_ms = int(name.split(".")[-3])
            content = read_if_exists(path)
            return (
                None if content is None else ReceivedIncident(parse_incident(content), written_ms)
            )
        except InvalidDocument as error:
            log.error("%s cannot be used: %s; restore it or delete it", path, error)
        except (ValueError, IndexError):
            pass  # Someone else's file.
        return None
