"""Keeping the version store and the control topic in step.

Every change goes to the store first. For each key the newer record wins, so one mechanism sends a
change, restores a re-created topic, and copies in what was written from another store, or from a
command that could not use this one.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from rulecast_stream.core.errors import InvalidData, InvalidDocument, OutputFailed, StorageOutage
from rulecast_stream.core.time import DAY_MS, now_ms
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.control import models, series, verdicts
from rulecast_stream.kafka.control.topic import ControlEntry, ControlReader, write_entries
from rulecast_trainer.release.store import MODELS, JournalEntry, VersionStore
from rulecast_trainer.release.store_access import StoreAccess

log = logging.getLogger(__name__)

SEEN_ON_TOPIC = "seen on the topic"  # The action of a journal entry that was copied in.

# Maps the current records, by kind, to the values to write. It is called again after a conflict.
UpdateFunction = Callable[[dict[str, ControlEntry]], Mapping[str, bytes | None]]


@dataclass(frozen=True)
class RecordFamily:
    """Kinds of record that share their names and change together."""

    folder: str
    kinds: tuple[str, ...]  # In the order of writing.
    validate: Callable[[ControlEntry], object]  # Raises `InvalidDocument`.


MODEL_RECORDS = RecordFamily(MODELS, models.KINDS, models.parse_entry)
SERIES_RECORDS = RecordFamily("series", (series.OVERRIDES,), series.parse_overrides)
FAMILIES = (MODEL_RECORDS, SERIES_RECORDS)
# Not among those: there are too many to sync at each change, so `IncidentLog` picks them.
VERDICT_RECORDS = RecordFamily("verdicts", (verdicts.VERDICTS,), verdicts.parse_verdicts)


class Publisher:
    """The control topic must exist. With `store_wait_seconds`, changes are made on the topic alone
    if the store fails or takes longer."""

    def __init__(
        self, clients: Clients, cluster: Cluster, store_wait_seconds: float | None = None
    ) -> None:
        self.settings = clients.settings
        self.access = StoreAccess(clients.settings, store_wait_seconds)
        self.has_unstored_change = False
        self._clients = clients
        self._cluster = cluster
        self._reader = ControlReader(clients, cluster)
        self._topic_records: dict[tuple[str, str], ControlEntry] = {}
        self._topic_id = self._reader.topic_id

    @property
    def store(self) -> VersionStore:
        return self.access.store

    def poll_changes(self) -> bool:
        """Whether the topic has changed since it was last read. Does not block."""
        return self._apply(self._reader.poll()) or self._reader.is_missing

    def is_on_topic(self, kind: str, name: str) -> bool:
        entry = self._topic_records.get((kind, name))
        return entry is not None and entry.value is not None

    def topic_records(self, kind: str) -> dict[str, ControlEntry]:
        """The topic's current records of one kind by name, without tombstones."""
        self._apply(self._reader.catch_up())
        entries = self._topic_records.values()
        return {each.name: each for each in entries if each.kind == kind and each.value is not None}

    def update(self, family: RecordFamily, name: str, action: str, update: UpdateFunction) -> None:
        """Journal the update with compare-and-set, then block until the topic has it."""
        while True:
            before = self.sync(family, name)
            entries = before.entries | self._stamped(family, name, before, update(before.entries))
            if entries == before.entries:
                return
            change = JournalEntry(before.number + 1, action, entries)
            with _with_recovery_hint("the change may have reached the version store, and if so"):
                is_stored = self._append(family, name, change)
            if is_stored is None:
                self.has_unstored_change = True
                self._send(family, name, change)
                return
            if is_stored:
                break
        with _with_recovery_hint("the change is in the version store, and"):
            self.sync(family, name)
            if self.access.problem:
                self._send(family, name, change)

    def sync_all(self, family: RecordFamily) -> None:
        self._apply(self._reader.catch_up())
        names = {name for kind, name in self._topic_records if kind in family.kinds}
        for name in sorted(names.union(self.store.names(family.folder))):
            try:
                self.sync(family, name)
            except InvalidData as error:
                log.error("%s", error)

    def sync(self, family: RecordFamily, name: str) -> JournalEntry:
        """Block until the store and the topic agree on this name; return the latest entry.

        If the store is given up, the entry is the one that it would have been given.
        """
        while True:
            # Read the store first: a change marked as delivered is then sure to be in the topic.
            stored = self.access.attempt(lambda store: store.journal_entry(family.folder, name))
            stored = stored or JournalEntry(0, "", {})
            self._apply(self._reader.catch_up())
            newer, unsent = self._differences(family, name, stored)
            if lost := [path for kind, path in stored.missing.items() if kind not in newer]:
                # Restoring the rest could switch on rules without their pause or exceptions.
                self.access.give_up(InvalidData(f"{lost[0]} is missing; restore it from a backup"))
                continue
            if newer:
                merged = JournalEntry(stored.number + 1, SEEN_ON_TOPIC, stored.entries | newer)
                if self._append(family, name, merged) is None:
                    return merged
            elif unsent:
                self._cluster.check_compaction()
                write_entries(self._clients, unsent)
                if stored.topic_ids:
                    log.warning("Restored %s to the control topic from the version store", name)
            else:
                if stored.number and self._topic_id not in stored.topic_ids:
                    self._mark_delivered(family, name, stored.number)
                return stored

    def write_unjournaled(self, entry: ControlEntry) -> None:
        """Write to the topic alone, for a record that the next run writes again anyway."""
        write_entries(self._clients, [entry._replace(store=self._store_id, written_ms=now_ms())])

    def close(self) -> None:
        self._reader.close()

    @property
    def _store_id(self) -> str:
        return self.access.attempt(lambda store: store.id) or ""

    def _stamped(
        self,
        family: RecordFamily,
        name: str,
        before: JournalEntry,
        values: Mapping[str, bytes | None],
    ) -> dict[str, ControlEntry]:
        entries = {}
        for kind, value in values.items():
            known = (before.entries.get(kind), self._topic_records.get((kind, name)))
            # Later than what it replaces, even if this machine's clock is behind.
            written_ms = max([now_ms(), *(each.written_ms + 1 for each in known if each)])
            entries[kind] = ControlEntry(kind, name, value, self._store_id, written_ms)
            family.validate(entries[kind])
        return entries

    def _append(self, family: RecordFamily, name: str, change: JournalEntry) -> bool | None:
        """False if another writer came first, and None if the store has been given up."""
        return self.access.attempt(lambda store: store.append(family.folder, name, change))

    def _mark_delivered(self, family: RecordFamily, name: str, number: int) -> None:
        topic_id = self._topic_id
        self.access.attempt(
            lambda store: store.mark_delivered(family.folder, name, number, topic_id)
        )

    def _send(self, family: RecordFamily, name: str, change: JournalEntry) -> None:
        """Write the records that the topic lacks, without the store."""
        self._apply(self._reader.catch_up())
        write_entries(self._clients, self._differences(family, name, change)[1])

    def _apply(self, entries: list[ControlEntry]) -> bool:
        is_new_topic = self._reader.topic_id != self._topic_id
        if is_new_topic:
            self._topic_id, self._topic_records = self._reader.topic_id, {}
        self._topic_records |= {(entry.kind, entry.name): entry for entry in entries}
        return is_new_topic or bool(entries)

    def _differences(
        self, family: RecordFamily, name: str, stored: JournalEntry
    ) -> tuple[dict[str, ControlEntry], list[ControlEntry]]:
        """The records that are newer on the topic, and those that are newer in the store."""
        newer, unsent = {}, []
        for kind in family.kinds:
            in_store, in_topic = stored.entries.get(kind), self._topic_records.get((kind, name))
            if in_store == in_topic:
                continue
            if in_store and not in_topic and self._may_have_expired(in_store, stored):
                if in_store.value is not None:  # Retired elsewhere, and the tombstone expired.
                    newer[kind] = in_store._replace(value=None, written_ms=in_store.written_ms + 1)
            elif in_topic and not (in_store and _recency(in_store) > _recency(in_topic)):
                if _is_valid(family, in_topic):
                    newer[kind] = in_topic
                elif in_store and not in_topic.store:  # Overwrite garbage before compaction.
                    unsent.append(in_store)
            elif in_store:
                unsent.append(in_store)
        return newer, unsent

    def _may_have_expired(self, entry: ControlEntry, stored: JournalEntry) -> bool:
        """Whether the topic can lack the record because a tombstone of it was compacted away.

        That takes a day and a later record. Otherwise the topic's log has lost its end.
        """
        if self._topic_id not in stored.topic_ids:
            return False
        newest_ms = max((each.written_ms for each in self._topic_records.values()), default=0)
        return entry.value is None or entry.written_ms < min(now_ms() - DAY_MS, newest_ms)


@contextmanager
def _with_recovery_hint(state: str) -> Iterator[None]:
    try:
        yield
    except (OutputFailed, StorageOutage) as error:
        raise OutputFailed(
            f"{error}; {state} a running trainer or 'rulecast topics create' will send it"
        ) from None


def _recency(entry: ControlEntry) -> tuple[int, str, bytes]:
    return entry.written_ms, entry.store, entry.value or b""


def _is_valid(family: RecordFamily, entry: ControlEntry) -> bool:
    try:
        family.validate(entry)
    except InvalidDocument:
        return False
    return True
