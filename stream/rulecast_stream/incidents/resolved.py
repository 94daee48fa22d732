"""What is remembered of resolved incidents, so that their remains open no new ones."""

from pydantic import BaseModel

from rulecast_stream.core.time import DAY_MS, HOUR_MS
from rulecast_stream.incidents.evidence import LocatedFinding
from rulecast_stream.incidents.recent_activity import RecentActivity
from rulecast_stream.incidents.state import TrackedIncident

_MAX_KEPT = 100
_RECURRENCE_MS = 2 * HOUR_MS  # A cause that is back within this time is taken to flap.


class ResolvedIncident(BaseModel):
    ended_ms: int
    is_info: bool
    keys: list[str]
    entities: dict[str, dict[int, int]]  # The events of each, by dimension and code.


class ResolvedIncidents(BaseModel):
    """Each is kept for a day, the longest window that could still hold its events."""

    incidents: list[ResolvedIncident] = []

    def add(self, incident: TrackedIncident) -> None:
        kept = [each for each in self.incidents if each.ended_ms > incident.active_ms - DAY_MS]
        latest = ResolvedIncident(
            ended_ms=incident.active_ms,
            is_info=incident.is_info,
            keys=list(incident.causes),
            entities={name: tally.events for name, tally in incident.tallies.items()},
        )
        self.incidents = [*kept, latest][-_MAX_KEPT:]

    def explains(self, found: LocatedFinding, recent: RecentActivity) -> bool:
        """True for a change that was told already, and for a window that old events fill."""
        finding = found.finding
        for past in reversed(self.incidents):
            if finding.severity == "info":
                if found.key in past.keys and recent.end_ms - past.ended_ms < DAY_MS:
                    past.ended_ms = recent.end_ms if past.is_info else past.ended_ms
                    return True
            elif finding.kind == "entity" and not past.is_info:
                entity, rows = finding.tests[0], found.activity
                events = past.entities.get(entity.dimension, {}).get(entity.codes[0], 0)
                if events and recent.end_ms - finding.window_ms < past.ended_ms:
                    since = rows.events[rows.starts_ms >= past.ended_ms].sum()
                    if since < 2 * finding.usual + 3 and events >= finding.actual / 4:
                        return True
        return False

    def pause_before(self, key: str, now_ms: int) -> int:
        """How long this cause was away, or 0 if it is not a recent one."""
        pauses = [now_ms - each.ended_ms for each in self.incidents if key in each.keys]
        return pauses[-1] if pauses and pauses[-1] <= _RECURRENCE_MS else 0
