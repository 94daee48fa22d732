"""The order in which a watcher's records become durable. A crash between any two loses nothing."""

from enum import IntEnum, auto
from typing import Any

import orjson

from rulecast_stream.config.settings import Settings
from rulecast_stream.kafka.outbox import Outbox, Record
from rulecast_stream.services.anomaly_records import anomaly_record
from rulecast_stream.services.watcher.state_records import StateRecord


class WriteStage(IntEnum):
    TOTALS = auto()  # Parts, and closed windows.
    DECISIONS = auto()  # What the judges know, with the alerts that they are about to send.
    PROGRESS = auto()  # Marks and frontiers, which vouch for the above; and the alerts.
    TIDYING = auto()  # What is no longer needed.


class StagedWriter:
    def __init__(self, settings: Settings, outbox: Outbox) -> None:
        self._settings = settings
        self._outbox = outbox
        self._staged: dict[WriteStage, list[Record]] = {}
        self.is_busy = False

    def put(self, stage: WriteStage, state: StateRecord) -> None:
        self._add(stage, self._record(state, state.model_dump_json().encode()))

    def delete(self, state: StateRecord) -> None:
        self._add(WriteStage.TIDYING, self._record(state, None))

    def window(self, name: str, row: dict[str, Any]) -> None:
        record = Record(self._settings.windows_topic, name.encode(), orjson.dumps(row))
        self._add(WriteStage.TOTALS, record)

    def alert(self, anomaly: dict[str, Any]) -> None:
        """The start and the end of an incident share a key, and so keep their order."""
        record = anomaly_record(self._settings.anomalies_topic, anomaly)
        self._add(WriteStage.PROGRESS, record._replace(key=anomaly["incident"]["id"].encode()))

    def flush(self) -> None:
        """Raises `OutputFailed`; calling again goes on from there."""
        self._outbox.flush()
        for stage in sorted(self._staged):
            for record in self._staged.pop(stage):
                self._outbox.send(record)
            self._outbox.flush()
        self.is_busy = False

    def _add(self, stage: WriteStage, record: Record) -> None:
        self._staged.setdefault(stage, []).append(record)
        self.is_busy = True

    def _record(self, state: StateRecord, value: bytes | None) -> Record:
        key = f"{state.kind}/{state.name}".encode()
        return Record(self._settings.state_topic, key, value, partition=0)
