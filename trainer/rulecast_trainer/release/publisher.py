"""Keeping the version store and the control topic in step.

Every change goes to the store first. For each key the newer record wins, so one mechanism sends a
change, restores a re-created topic, and copies in what was written from another store.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from rulecast_stream.core.errors import InvalidData, InvalidDocument, OutputFailed, StorageOutage
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.control import models, series
from rulecast_stream.kafka.control.topic import ControlEntry, ControlReader, write_entries
from rulecast_trainer.release.store import MODELS, JournalEntry, VersionStore

log = logging.getLogger(__name__)

# Given the present records by kind, it gives the values to write. It may be asked more than once.
Decision = Callable[[dict[str, ControlEntry]], Mapping[str, bytes | None]]


@dataclass(frozen=True)
class RecordFamily:
    """Kinds of record that share their names and change together."""

    folder: str
    kinds: tuple[str, ...]  # In the order of writing.
    validate: Callable[[ControlEntry], object]  # Raises `InvalidDocument`.


MODEL_RECORDS = RecordFamily(MODELS, models.KINDS, models.parse_entry)
SERIES_RECORDS = RecordFamily("series", (series.OVERRIDES,), series.parse_overrides)
FAMILIES = (MODEL_RECORDS, SERIES_RECORDS)


class Publisher:
    """The control topic must exist."""

    def __init__(self, clients: Clients, cluster: Cluster) -> None:
        self.store = VersionStore(clients.settings.versions_folder)
        self._clients = clients
        self._cluster = cluster
        self._reader = ControlReader(clients, cluster)
        self._on_topic: dict[tuple[str, str], ControlEntry] = {}
        self._topic_id = self._reader.topic_id

    def has_news(self) -> bool:
        """Whether the topic has changed since it was last read. It does not wait."""
        return self._take(self._reader.poll()) or self._reader.is_missing

    def is_on_topic(self, kind: str, name: str) -> bool:
        entry = self._on_topic.get((kind, name))
        return entry is not None and entry.value is not None

    def on_topic(self, kind: str) -> dict[str, ControlEntry]:
        """The topic's present records of one kind by name, without tombstones."""
        self._take(self._reader.catch_up())
        entries = self._on_topic.values()
        return {each.name: each for each in entries if each.kind == kind and each.value is not None}

    def change(self, family: RecordFamily, name: str, action: str, decide: Decision) -> None:
        while True:
            before = self.sync(family, name)
            entries = dict(before.entries)
            for kind, value in decide(before.entries).items():
                known = (entries.get(kind), self._on_topic.get((kind, name)))
                # Later than what it replaces, even if this machine's clock is behind.
                written_ms = max([now_ms(), *(each.written_ms + 1 for each in known if each)])
                entries[kind] = ControlEntry(kind, name, value, self.store.id, written_ms)
                family.validate(entries[kind])
            if entries == before.entries:
                return
            change = JournalEntry(before.number + 1, action, entries)
            with _explaining("the change may have reached the version store, and if so"):
                if self.store.append(family.folder, name, change):
                    break
        with _explaining("the change is in the version store, and"):
            self.sync(family, name)

    def sync_all(self, family: RecordFamily) -> None:
        self._take(self._reader.catch_up())
        on_topic = {name for kind, name in self._on_topic if kind in family.kinds}
        for name in sorted(on_topic.union(self.store.names(family.folder))):
            try:
                self.sync(family, name)
            except InvalidData as error:
                log.error("%s", error)

    def sync(self, family: RecordFamily, name: str) -> JournalEntry:
        """Returns once the store and the topic agree on this name."""
        while True:
            # In this order: a change marked as sent is then sure to be in what is read.
            stored = self.store.change(family.folder, name)
            self._take(self._reader.catch_up())
            newer, unsent = self._differences(family, name, stored)
            if newer:
                merged = JournalEntry(
                    stored.number + 1, "seen on the topic", stored.entries | newer
                )
                self.store.append(family.folder, name, merged)
            elif unsent:
                self._cluster.check_compaction()
                write_entries(self._clients, unsent)
                if stored.topic_ids:
                    log.warning("Restored %s to the control topic from the version store", name)
            else:
                if stored.number and self._topic_id not in stored.topic_ids:
                    self.store.mark_reached(family.folder, name, stored.number, self._topic_id)
                return stored

    def announce(self, entry: ControlEntry) -> None:
        """Write a record that the next run writes again, and so needs no place in the store."""
        write_entries(self._clients, [entry._replace(store=self.store.id, written_ms=now_ms())])

    def close(self) -> None:
        self._reader.close()

    def _take(self, entries: list[ControlEntry]) -> bool:
        is_new_topic = self._reader.topic_id != self._topic_id
        if is_new_topic:
            self._topic_id, self._on_topic = self._reader.topic_id, {}
        self._on_topic |= {(entry.kind, entry.name): entry for entry in entries}
        return is_new_topic or bool(entries)

    def _differences(
        self, family: RecordFamily, name: str, stored: JournalEntry
    ) -> tuple[dict[str, ControlEntry], list[ControlEntry]]:
        """The records that are newer on the topic, and those that are newer in the store."""
        newer, unsent = {}, []
        for kind in family.kinds:
            ours, theirs = stored.entries.get(kind), self._on_topic.get((kind, name))
            if ours == theirs:
                continue
            if ours and not theirs and self._topic_id in stored.topic_ids:
                if ours.value is not None:  # Retired from elsewhere; the tombstone has expired.
                    newer[kind] = ours._replace(value=None, written_ms=ours.written_ms + 1)
            elif theirs and not (ours and _rank(ours) > _rank(theirs)):
                if _is_valid(family, theirs):
                    newer[kind] = theirs
                elif ours and not theirs.store:  # Garbage; compaction would leave nothing else.
                    unsent.append(ours)
            elif ours:
                unsent.append(ours)
        return newer, unsent


@contextmanager
def _explaining(fate: str) -> Iterator[None]:
    try:
        yield
    except (OutputFailed, StorageOutage) as error:
        raise OutputFailed(
            f"{error}; {fate} a running trainer or 'rulecast topics create' will send it"
        ) from None


def _rank(entry: ControlEntry) -> tuple[int, str, bytes]:
    return entry.written_ms, entry.store, entry.value or b""


def _is_valid(family: RecordFamily, entry: ControlEntry) -> bool:
    try:
        family.validate(entry)
    except InvalidDocument:
        return False
    return True
