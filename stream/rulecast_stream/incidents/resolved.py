"""What is remembered of resolved incidents, so that their remains open no new ones."""

from pydantic import BaseModel

from rulecast_stream.core.time import DAY_MS, HOUR_MS
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.incidents.evidence import LocatedFinding, subject_of
from rulecast_stream.incidents.normal import is_still_normal
from rulecast_stream.incidents.recent_activity import RecentActivity
from rulecast_stream.incidents.state import TrackedIncident

_MAX_KEPT = 200
_KEPT_MS = 8 * DAY_MS  # Long enough for a job that runs on weekdays, or once a week.
_KEPT_ENTITIES = 200


class ResolvedIncident(BaseModel):
    ended_ms: int
    is_info: bool
    subjects: set[str]
    normal: list[Finding]  # Its findings, if it became normal.
    entities: dict[str, dict[int, int]]  # The events of the heaviest, by dimension and code.


class ResolvedIncidents(BaseModel):
    incidents: list[ResolvedIncident] = []

    def add(self, incident: TrackedIncident, *, is_normal: bool) -> None:
        tallies = incident.tallies.items()
        latest = ResolvedIncident(
            ended_ms=incident.active_ms,
            is_info=incident.is_info,
            subjects={subject_of(cause.finding) for cause in incident.causes.values()},
            normal=[each.finding for each in incident.causes.values() if is_normal],
            entities={name: dict(tally.heaviest(_KEPT_ENTITIES)) for name, tally in tallies},
        )
        self.incidents = [*self.incidents, latest][-_MAX_KEPT:]

    def expire(self, now_ms: int) -> None:
        if now_ms % HOUR_MS == 0:
            self.incidents = [each for each in self.incidents if each.ended_ms >= now_ms - _KEPT_MS]

    def explains(self, finding: Finding, recent: RecentActivity) -> bool:
        """True for what was told already or is normal now, and for a window of old events."""
        subject = subject_of(finding)
        for past in reversed(self.incidents):
            if past.normal and subject in past.subjects:
                found, pause_ms = LocatedFinding(finding, recent), recent.end_ms - past.ended_ms
                if any(is_still_normal(found, each, pause_ms) for each in past.normal):
                    past.ended_ms = recent.end_ms
                    return True
            elif finding.severity == "info":
                if subject in past.subjects and recent.end_ms - past.ended_ms < DAY_MS:
                    past.ended_ms = recent.end_ms if past.is_info else past.ended_ms
                    return True
            elif finding.kind == "entity" and not past.is_info:
                entity = finding.tests[0]
                events = past.entities.get(entity.dimension, {}).get(entity.codes[0], 0)
                if events and recent.end_ms - finding.window_ms < past.ended_ms:
                    rows = LocatedFinding(finding, recent).activity
                    since = rows.events[rows.starts_ms >= past.ended_ms].sum()
                    if since < 2 * finding.usual + 3 and events >= finding.actual / 4:
                        return True
        return False

    def ends_of(self, subject: str) -> list[int]:
        """When each incident about this subject ended, other than mere changes."""
        alike = (each for each in self.incidents if subject in each.subjects)
        return [each.ended_ms for each in alike if not each.is_info]
