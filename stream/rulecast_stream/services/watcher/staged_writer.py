"""Writing a watcher's records in stages, so that a crash between any two records loses nothing."""

from enum import IntEnum, auto
from typing import Any

import orjson

from rulecast_stream.config.settings import Settings
from rulecast_stream.kafka.outbox import Outbox, Record
from rulecast_stream.services.anomaly_records import anomaly_record
from rulecast_stream.services.watcher.state_records import StateRecord


class WriteStage(IntEnum):
    """Each stage is acknowledged before the next is sent."""

    TOTALS = auto()  # Partial totals, and the rows of the windows topic.
    SNAPSHOTS = auto()  # Detector snapshots, with the alerts that are about to be sent.
    PROGRESS = auto()  # Checkpoints and `ClosedWindows`, which rely on the above; and the alerts.
    CLEANUP = auto()  # Tombstones, and snapshots without the alerts that were sent.


class StagedWriter:
    def __init__(self, settings: Settings, outbox: Outbox) -> None:
        self._settings = settings
        self._outbox = outbox
        self._staged: dict[WriteStage, list[Record]] = {}
        self.has_pending = False

    def write_state(self, stage: WriteStage, state: StateRecord) -> None:
        self._add(stage, self._record(state, state.model_dump_json().encode()))

    def delete_state(self, state: StateRecord) -> None:
        self._add(WriteStage.CLEANUP, self._record(state, None))

    def write_window(self, name: str, row: dict[str, Any]) -> None:
        record = Record(self._settings.windows_topic, name.encode(), orjson.dumps(row))
        self._add(WriteStage.TOTALS, record)

    def write_alert(self, anomaly: dict[str, Any]) -> None:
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
        self.has_pending = False

    def _add(self, stage: WriteStage, record: Record) -> None:
        self._staged.setdefault(stage, []).append(record)
        self.has_pending = True

    def _record(self, state: StateRecord, value: bytes | None) -> Record:
        key = f"{state.kind}/{state.name}".encode()
        return Record(self._settings.state_topic, key, value, partition=0)
