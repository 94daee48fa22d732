"""An in-memory view of the state topic. It has one partition, so all watchers see one order."""

import logging
from collections import defaultdict

from pydantic import ValidationError

from rulecast_stream.core.errors import BrokerError, OutputFailed
from rulecast_stream.kafka.control.topic import ControlEntry, ControlReader
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.services.watcher.state_records import (
    KINDS,
    ClosedWindows,
    DetectorSnapshot,
    PartialTotals,
    PartitionCheckpoint,
    SnapshotPointer,
    StateRecord,
)

log = logging.getLogger(__name__)


class StateStore:
    def __init__(self, reader: ControlReader) -> None:
        self._reader = reader
        self._records: dict[tuple[str, str], StateRecord] = {}
        self._closed_until_ms: dict[str, int] = {}
        self._has_warned = False
        self.checkpoints: dict[Partition, PartitionCheckpoint] = {}
        self.pointers: dict[str, SnapshotPointer] = {}  # By judge.
        # By series and key.
        self.snapshots: dict[str, dict[str, DetectorSnapshot]] = defaultdict(dict)
        # By series id, window and partition.
        self.partials: dict[str, dict[int, dict[Partition, PartialTotals]]] = defaultdict(dict)
        self.catch_up()

    @property
    def topic_id(self) -> str:
        """It changes when the topic has lost records."""
        return self._reader.topic_id

    def closed_until_ms(self, series_id: str) -> int:
        return self._closed_until_ms.get(series_id, 0)

    def catch_up(self) -> list[StateRecord]:
        try:
            return self._apply(self._reader.catch_up())
        except BrokerError as error:
            raise OutputFailed(str(error)) from None

    def poll(self) -> list[StateRecord]:
        """Apply the records that have arrived, and return those that were not fenced."""
        applied = []
        while entries := self._reader.poll():
            applied += self._apply(entries)
        return applied

    def _apply(self, entries: list[ControlEntry]) -> list[StateRecord]:
        applied = []
        for entry in entries:
            key = entry.kind, entry.name
            if entry.value is None:
                self._drop(self._records.pop(key, None))
            elif (record := self._parse(entry)) and record.supersedes(
                self._records.get(key, record)
            ):
                self._records[key] = record
                self._index(record)
                applied.append(record)
        return applied

    def _parse(self, entry: ControlEntry) -> StateRecord | None:
        try:
            return KINDS[entry.kind].model_validate_json(entry.value or b"")
        except (KeyError, ValidationError):
            if not self._has_warned:
                log.warning("The state topic holds records that this release cannot read")
            self._has_warned = True
            return None

    def _index(self, record: StateRecord) -> None:
        match record:
            case PartialTotals():
                self.partials[record.series_id].setdefault(record.start_ms, {})[record.source] = (
                    record
                )
            case PartitionCheckpoint():
                self.checkpoints[record.source] = record
            case ClosedWindows():
                self._closed_until_ms[record.series_id] = record.next_ms
            case DetectorSnapshot():
                self.snapshots[record.series][record.key] = record
            case SnapshotPointer():
                self.pointers[record.judge] = record

    def _drop(self, record: StateRecord | None) -> None:
        match record:
            case PartialTotals():
                windows = self.partials[record.series_id]
                windows.get(record.start_ms, {}).pop(record.source, None)
                if not windows.get(record.start_ms):
                    windows.pop(record.start_ms, None)
            case DetectorSnapshot():
                self.snapshots[record.series].pop(record.key, None)
