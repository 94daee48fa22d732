"""The life of incidents: findings open one or join one, and a calm period resolves it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from rulecast_stream.columns.columns import Mask
from rulecast_stream.config.incidents import IncidentSettings
from rulecast_stream.core.time import DAY_MS, HOUR_MS, MILLISECOND, MINUTE_MS
from rulecast_stream.detectors.bands.document import band_digest
from rulecast_stream.detectors.finding import SEVERITIES, Finding
from rulecast_stream.incidents.conditions import written
from rulecast_stream.incidents.evidence import LocatedFinding, bundle, key_of, subject_of
from rulecast_stream.incidents.grouping import SAME_CAUSE, IncidentView
from rulecast_stream.incidents.normal import has_become_normal
from rulecast_stream.incidents.recent_activity import RecentActivity
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.incidents.resolved import ResolvedIncidents
from rulecast_stream.incidents.selection import SliceUnion
from rulecast_stream.incidents.state import TrackedIncident
from rulecast_stream.incidents.summary import describe
from rulecast_stream.rules.document import Condition
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import Layout

MAX_OPEN = 50  # Past this a finding joins the incident that it is most like.
_FLAPPING_MS = 2 * HOUR_MS  # A cause that is back within this time is likely to do so again.
_REGULAR_AFTER = 2  # So is a client with this many incidents in the last few days.
_MAX_CALM_MS, _MAX_REGULAR_CALM_MS = 4 * HOUR_MS, 30 * HOUR_MS
_CALM_PER_PAUSE = 3
_REFRESH_MS = 15 * MINUTE_MS


class TrackerState(BaseModel):
    recent: RecentActivity
    incidents: list[TrackedIncident] = []
    resolved: ResolvedIncidents = ResolvedIncidents()


class IncidentTracker:
    """The same steps and findings always give the same records."""

    def __init__(self, settings: IncidentSettings, name: str) -> None:
        self.state = TrackerState(recent=RecentActivity(step_ms=settings.step_ms))
        self.rules: Mapping[int, tuple[Condition, ...]] = {}  # By the code of a rule hit.
        self._settings, self._name = settings, name

    def add_step(self, start_ms: int, activity: Activity, findings: Sequence[Finding]) -> None:
        """Remember a step, with all the detail that its findings and the open incidents need."""

        def focus(step: Activity) -> Mask:
            found = SliceUnion()
            for each in bundle(findings):
                if each.tests and not each.is_drop:
                    found.add(each.tests[:1] if each.kind == "entity" else each.tests)
            selections = [found, *(incident.selection for incident in self.state.incidents)]
            rows: Mask = np.logical_or.reduce([each.select(step) for each in selections])
            return rows

        self.state.recent.add(start_ms, activity, focus)

    def close_step(self, findings: Sequence[Finding], layout: Layout) -> list[IncidentRecord]:
        """Take the findings of the step that was added last."""
        state, new, placed = self.state, [], []
        state.resolved.expire(state.recent.end_ms)
        for finding in sorted(findings, key=_broadest_first):
            if incident := self._repeated_in(finding):
                placed.append((incident, finding))
                self._mark_active(incident, finding)
            elif not state.resolved.explains(finding, state.recent):
                new.append(finding)
        views: dict[str, IncidentView] = {}
        for finding in bundle(new):
            placed.append((incident := self._place(finding, views), finding))
            self._mark_active(incident, finding)
        _count_entities(placed)
        records = [each for one in list(state.incidents) for each in self._update(one, layout)]
        state.recent.sample_latest()
        return records

    def refresh(self, layout: Layout) -> list[IncidentRecord]:
        """The open incidents with all their events so far. Their records may be minutes old."""
        recent = self.state.recent
        now_ms = recent.end_ms + self._settings.grace_ms
        return [describe(each, recent, layout, now_ms) for each in self.state.incidents]

    def _repeated_in(self, finding: Finding) -> TrackedIncident | None:
        key = key_of(finding)
        for incident in self.state.incidents:
            if finding.severity == "info" or not incident.is_info:
                if key in incident.causes:
                    incident.repeat(key, finding)
                    return incident
                if incident.holds(finding):
                    return incident
        return None

    def _place(self, finding: Finding, views: dict[str, IncidentView]) -> TrackedIncident:
        state = self.state
        found = LocatedFinding(finding, state.recent)
        for incident in state.incidents:
            views.setdefault(incident.id, IncidentView(incident, state.recent))
        affinities = [views[each.id].affinity(found) for each in state.incidents]
        if affinities and (max(affinities) >= SAME_CAUSE or len(affinities) >= MAX_OPEN):
            incident = state.incidents[affinities.index(max(affinities))]
            share = views.pop(incident.id).share_of(found)
        else:
            incident, share = self._open(found), 0.0
        incident.add_cause(found, state.recent, share)
        for test in finding.tests:
            if test.dimension == dim.RULE and test.codes[0] in self.rules:
                incident.rules[test.codes[0]] = written(self.rules[test.codes[0]])
        return incident

    def _open(self, found: LocatedFinding) -> TrackedIncident:
        recent = self.state.recent
        ends_ms, end_ms = self.state.resolved.ends_of(subject_of(found.finding)), recent.end_ms
        is_entity, is_first_day = found.finding.kind == "entity", end_ms - recent.first_ms < DAY_MS
        is_regular = is_entity and len(ends_ms) >= _REGULAR_AFTER
        incident = TrackedIncident(
            id=band_digest(self._name, end_ms, found.key),
            started_ms=found.started_ms,
            opened_ms=end_ms + self._settings.grace_ms,
            active_ms=end_ms,
            calm_ms=self._settings.resolve_after // MILLISECOND,
            counted_ms=found.started_ms,
            is_established=is_entity and (is_regular or is_first_day or found.is_established),
            is_regular=is_regular,
        )
        if ends_ms and (is_regular or end_ms - ends_ms[-1] <= _FLAPPING_MS):
            _allow_pause(incident, end_ms - ends_ms[-1])
        self.state.incidents.append(incident)
        return incident

    def _mark_active(self, incident: TrackedIncident, finding: Finding) -> None:
        if finding.severity != "info" or incident.is_info:
            end_ms = self.state.recent.end_ms
            _allow_pause(incident, end_ms - incident.active_ms)
            incident.active_ms = end_ms

    def _update(self, incident: TrackedIncident, layout: Layout) -> Iterator[IncidentRecord]:
        state, recent = self.state, self.state.recent
        now_ms, last = recent.end_ms + self._settings.grace_ms, incident.record
        if incident.notice_entries(recent.latest):
            incident.active_ms = recent.end_ms
        is_active = incident.active_ms == recent.end_ms
        is_over = recent.end_ms - incident.active_ms >= incident.calm_ms
        is_normal = False
        if is_active:
            incident.count_events(recent)
        if last is None or _is_due(incident, last, now_ms, is_active=is_active, is_over=is_over):
            incident.record, incident.is_changed = describe(incident, recent, layout, now_ms), False
            is_normal = has_become_normal(incident, recent)
        if incident.record and (is_over or is_normal):
            ending = {"status": "resolved", "ended_ms": incident.active_ms, "updated_ms": now_ms}
            if is_normal:
                reason = f"{incident.record.reason}. It has lasted for days, and is now normal"
                ending |= {"reason": reason, "is_normal": True}
            incident.record = incident.record.model_copy(update=ending)
            state.incidents = [each for each in state.incidents if each is not incident]
            state.resolved.add(incident, is_normal=is_normal)
        if incident.record and incident.record is not last:
            yield incident.record


def _broadest_first(finding: Finding) -> tuple[bool, int, bool, float, str]:
    """Broad findings explain narrow ones, and a client explains the accounts that it attacks."""
    is_client = bool(finding.tests) and finding.tests[0].dimension == dim.ADDRESS
    is_vague = finding.kind == "band" or finding.severity == "info"
    is_other = finding.kind == "entity" and not is_client
    severity = -SEVERITIES.index(finding.severity)
    return is_vague, severity, is_other, -finding.actual, key_of(finding)


def _count_entities(placed: list[tuple[TrackedIncident, Finding]]) -> None:
    active: dict[tuple[str, str], set[int]] = defaultdict(set)
    for incident, finding in placed:
        if finding.kind == "entity":
            codes = active[incident.id, finding.tests[0].dimension]
            codes.update(finding.tests[0].codes)
            incident.is_changed |= incident.most_at_once < len(codes)
            incident.most_at_once = max(incident.most_at_once, len(codes))


def _allow_pause(incident: TrackedIncident, pause_ms: int) -> None:
    """A cause that paused and came back must stay away for longer before it counts as over."""
    longest_ms = _MAX_REGULAR_CALM_MS if incident.is_regular else _MAX_CALM_MS
    incident.calm_ms = max(incident.calm_ms, min(_CALM_PER_PAUSE * pause_ms, longest_ms))


def _is_due(
    incident: TrackedIncident, last: IncidentRecord, now_ms: int, *, is_active: bool, is_over: bool
) -> bool:
    """A record is renewed each time that the incident's age doubles, and then at a steady pace."""
    if not incident.is_changed and incident.events == last.events and not is_active:
        return False
    wait_ms = min(last.updated_ms - last.opened_ms, _REFRESH_MS)
    is_worse = last.severity != "page" and incident.is_changed
    return is_over or is_worse or now_ms - last.updated_ms >= wait_ms
