"""Writing a watcher's records in stages, so that a crash between any two records loses nothing."""

from enum import IntEnum, auto
from typing import Any

import orjson

from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.config.settings import Settings
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.incidents.series_findings import finding_of_alert
from rulecast_stream.kafka.chunked_log import chunk_records
from rulecast_stream.kafka.outbox import Outbox, Record
from rulecast_stream.services.anomaly_records import anomaly_record
from rulecast_stream.services.watcher.state_records import StateRecord
from rulecast_stream.services.watcher.steps.log_entries import (
    LogEntry,
    SeriesChange,
    encode_entry,
    steps_id,
)


class WriteStage(IntEnum):
    """Each stage is acknowledged before the next is sent."""

    TOTALS = auto()  # Totals and shards' results, and the rows of the windows topic.
    SNAPSHOTS = auto()  # Snapshots. A band detector's has the alerts that are about to be sent.
    PROGRESS = auto()  # Checkpoints, closings and pointers to the above; alerts and incidents.
    CLEANUP = auto()  # Tombstones, and records of the alerts and incidents that were sent.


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
        series = self._settings.series.get(anomaly["source"]["series"]) or SeriesSettings()
        alert = finding_of_alert(anomaly, series)  # A removed series only ever resolves.
        time_ms = alert.window_start_ms + series.interval_ms - 1
        self.write_entry(WriteStage.PROGRESS, SeriesChange(time_ms=time_ms, alert=alert))

    def write_incident(self, incident: IncidentRecord) -> None:
        record = Record(self._settings.incidents_topic, incident.id.encode(), incident.to_json())
        self._add(WriteStage.PROGRESS, record)

    def write_entry(self, stage: WriteStage, entry: LogEntry, payload: bytes = b"") -> None:
        name, value = steps_id(self._settings.incidents), encode_entry(entry, payload)
        for record in chunk_records(self._settings.totals_topic, name, value):
            self._add(stage, record)

    def write_snapshot(self, name: str, value: bytes) -> None:
        for record in chunk_records(self._settings.snapshots_topic, name, value):
            self._add(WriteStage.SNAPSHOTS, record)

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
