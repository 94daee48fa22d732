"""The state topic as every watcher sees it. It has one partition, so all see one order."""

import logging
from collections import defaultdict

from pydantic import ValidationError

from rulecast_stream.core.errors import BrokerError, OutputFailed
from rulecast_stream.kafka.control.topic import ControlEntry, ControlReader
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.services.watcher.state_records import (
    KINDS,
    Checkpoint,
    ClosedWindows,
    DetectorSnapshot,
    PartialTotals,
    StateRecord,
)

log = logging.getLogger(__name__)


class StateStore:
    def __init__(self, reader: ControlReader) -> None:
        self._reader = reader
        self._records: dict[tuple[str, str], StateRecord] = {}
        self._frontiers: dict[str, int] = {}
        self._has_warned = False
        self.marks: dict[Partition, Checkpoint] = {}
        self.memories: dict[str, dict[str, DetectorSnapshot]] = defaultdict(
            dict
        )  # By series and key.
        # By series id, window and partition.
        self.parts: dict[str, dict[int, dict[Partition, PartialTotals]]] = defaultdict(dict)
        self.catch_up()

    def frontier_ms(self, series_id: str) -> int:
        return self._frontiers.get(series_id, 0)

    def catch_up(self) -> list[StateRecord]:
        try:
            return self._apply(self._reader.catch_up())
        except BrokerError as error:
            raise OutputFailed(str(error)) from None

    def poll(self) -> list[StateRecord]:
        """Take what has arrived, and give what of it is news."""
        news = []
        while entries := self._reader.poll():
            news += self._apply(entries)
        return news

    def _apply(self, entries: list[ControlEntry]) -> list[StateRecord]:
        news = []
        for entry in entries:
            key = entry.kind, entry.name
            if entry.value is None:
                self._drop(self._records.pop(key, None))
            elif (record := self._parse(entry)) and record.replaces(self._records.get(key, record)):
                self._records[key] = record
                self._index(record)
                news.append(record)
        return news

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
                self.parts[record.series_id].setdefault(record.start_ms, {})[record.source] = record
            case Checkpoint():
                self.marks[record.source] = record
            case ClosedWindows():
                self._frontiers[record.series_id] = record.next_ms
            case DetectorSnapshot():
                self.memories[record.series][record.key] = record

    def _drop(self, record: StateRecord | None) -> None:
        match record:
            case PartialTotals():
                windows = self.parts[record.series_id]
                windows.get(record.start_ms, {}).pop(record.source, None)
                if not windows.get(record.start_ms):
                    windows.pop(record.start_ms, None)
            case DetectorSnapshot():
                self.memories[record.series].pop(record.key, None)
