"""`IncidentEngine`: turns each closed step into incidents, for the watcher and for `detect`."""

import zlib
from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict

from rulecast_stream.config.settings import Settings
from rulecast_stream.detectors.entities.first_values import FirstValueDetector
from rulecast_stream.detectors.entities.result import EntityResult
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.detectors.learned import Learned
from rulecast_stream.detectors.surges.detector import SurgeDetector
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.incidents.series_findings import SeriesAlert, locate_alert
from rulecast_stream.incidents.tracker import IncidentTracker, TrackerState
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.text_codes import code_of


class _EngineSnapshot(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    surges: bytes
    first_values: bytes
    tracker: TrackerState
    series: dict[str, Finding]


class IncidentEngine:
    """The same steps, results and documents always give the same records."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._surges = SurgeDetector(settings)
        self._first_values = FirstValueDetector()
        self._tracker = IncidentTracker(settings.incidents, settings.name)
        self._series: dict[str, Finding] = {}  # Of those out of band, by their alerts' incident.
        self.use(Learned())

    def use(self, learned: Learned) -> None:
        """Judge by these documents from the next step on."""
        self._layout = layout = learned.layout(self._settings)
        self._surges.use(layout, learned.surges, learned.rules)
        self._first_values.use(layout, learned.entities)
        self._tracker.rules = {
            code_of(f"{document.model}/{rule.id}"): document.where + rule.conditions
            for document in learned.rules
            for rule in document.any_of + document.scorecard_rules
        }

    def close_step(
        self,
        start_ms: int,
        activity: Activity,
        entity_results: Sequence[EntityResult],
        findings: Sequence[SeriesAlert] = (),
        is_complete: bool = True,
    ) -> list[IncidentRecord]:
        """The incidents that opened, changed or resolved. Steps must come in time order."""
        found = [
            *(finding for result in entity_results for finding in result.findings),
            *self._first_values.check(start_ms, entity_results),
            *self._surges.check(start_ms, activity, is_complete),
        ]
        tracker, series = self._tracker, self._series
        tracker.add_step(start_ms, activity, found)
        for alert in findings:
            if alert.is_open:
                series[alert.incident_id] = locate_alert(alert, tracker.state.recent, self._layout)
            else:
                series.pop(alert.incident_id, None)
        return tracker.close_step([*found, *series.values()], self._layout)

    def open_incidents(self) -> list[IncidentRecord]:
        """The last record of each."""
        tracked = self._tracker.state.incidents
        return [each.record for each in tracked if each.record]

    def finish(self) -> list[IncidentRecord]:
        """The open incidents as they stand, where no more steps will come."""
        return self._tracker.refresh(self._layout)

    def to_bytes(self) -> bytes:
        snapshot = _EngineSnapshot(
            surges=self._surges.to_bytes(),
            first_values=self._first_values.to_bytes(),
            tracker=self._tracker.state,
            series=self._series,
        )
        return zlib.compress(snapshot.model_dump_json().encode(), 1)

    def restore(self, data: bytes) -> None:
        """Go on from what `to_bytes` gave. The documents in use stay."""
        snapshot = _EngineSnapshot.model_validate_json(zlib.decompress(data))
        self._surges.restore(snapshot.surges)
        self._first_values.restore(snapshot.first_values)
        self._tracker.state, self._series = snapshot.tracker, snapshot.series
