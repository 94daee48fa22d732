"""Deciding whether a finding has the same cause as an incident."""

from functools import cached_property

import numpy as np

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.incidents.evidence import SERVICE_SYMPTOMS, LocatedFinding
from rulecast_stream.incidents.recent_activity import RecentActivity
from rulecast_stream.incidents.state import TrackedIncident
from rulecast_stream.incidents.tally import totals_by_code
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity

SAME_CAUSE = 0.5  # The least affinity at which a finding joins an incident.
_ALIKE = 0.7  # The share of two sets of events that must agree for them to behave alike.
_RARE = 0.02
_MIN_GROUP = 3
_TOGETHER_MS, _CONCURRENT_MS = 5 * MINUTE_MS, 15 * MINUTE_MS
_MAX_PAUSE_MS = 30 * MINUTE_MS  # After which likeness alone joins nothing to an incident.


class IncidentView:
    """An incident's place in the recent activity. It holds for one step, until it is widened."""

    def __init__(self, incident: TrackedIncident, recent: RecentActivity) -> None:
        self.incident, self._recent = incident, recent

    @cached_property
    def rows(self) -> Mask:
        whole = self._recent.whole
        is_during = whole.starts_ms >= self.incident.started_ms
        rows: Mask = self.incident.selection.select(whole) & is_during
        return rows

    def share_of(self, found: LocatedFinding) -> float:
        """How much of the finding's excess over the usual is in this incident."""
        finding, events = found.finding, self._recent.whole.events
        total = found.activity.events.sum()
        if finding.kind != "entity" and finding.actual > 0:
            total *= max(1 - finding.usual / finding.actual, 0.5)
        return min(float(events[found.rows & self.rows].sum() / max(total, 1)), 1.0)

    def affinity(self, found: LocatedFinding) -> float:
        """Shared events count most, from 1.5 up. Likeness and timing give at most 1."""
        incident, finding = self.incident, found.finding
        if incident.is_info and finding.severity != "info":
            return 0.0
        if found.has_events and (share := self.share_of(found)) >= SAME_CAUSE:
            return 1 + share
        if found.symptom == "drop":
            return self._drop_affinity(found)
        if self._recent.end_ms - incident.active_ms > _MAX_PAUSE_MS:
            return 0.0
        if incident.is_info:
            return SAME_CAUSE
        if found.symptom == "rise" or incident.symptoms == {"rise"}:
            return SAME_CAUSE * self._began_with(found)
        if finding.severity == "info" or incident.symptoms == {"drop"}:
            return 0.0
        if (found.symptom in SERVICE_SYMPTOMS) != bool(incident.symptoms & SERVICE_SYMPTOMS):
            return 0.0
        return max(self._share_within(found), self._likeness(found))

    def _share_within(self, found: LocatedFinding) -> float:
        """How much of the incident lies in a wider finding, such as its addresses' network."""
        whole = self._recent.whole
        during = self.rows & (whole.starts_ms >= found.started_ms)
        return float(whole.events[during & found.rows].sum() / max(whole.events[during].sum(), 1))

    def _likeness(self, found: LocatedFinding) -> float:
        ours, theirs = self._recent.whole.take(self.rows), found.activity
        if found.symptom in SERVICE_SYMPTOMS:
            # One fault shows on several routes, or in several ways on one.
            if found.symptom in self.incident.symptoms and self._began_with(found):
                return _ALIKE
            return max(
                _agreement(_places(ours), ours, _places(theirs), theirs), self._status(found)
            )
        for dimension in (dim.ADDRESS, dim.NETWORK):
            if _agreement(ours[dimension], ours, theirs[dimension], theirs) >= SAME_CAUSE:
                return 1.0
        likeness = _agreement(_actions(ours), ours, _actions(theirs), theirs)
        return likeness if likeness >= _ALIKE and self._is_related(found, ours) else 0.0

    def _is_related(self, found: LocatedFinding, ours: Activity) -> bool:
        """Two scanners, or two heavy readers of the same pages, need not know each other."""
        incident, theirs, whole = self.incident, found.activity, self._recent.whole
        if not 0 < incident.most_at_once < _MIN_GROUP or self._began_with(found, _TOGETHER_MS):
            return True
        if found.is_failing and _agreement(_places(ours), ours, _places(theirs), theirs) >= _ALIKE:
            return True
        others = whole.take(~self.rows & ~found.rows)
        with_ours, with_others = (
            _agreement(each[dim.AGENT], each, theirs[dim.AGENT], theirs) for each in (ours, others)
        )
        return with_ours >= _ALIKE and with_others < _RARE

    def _status(self, found: LocatedFinding) -> float:
        ours, theirs = self._recent.whole.take(self.rows), found.activity
        is_error = found.symptom == "errors"
        return is_error * _agreement(ours[dim.STATUS], ours, theirs[dim.STATUS], theirs)

    def _drop_affinity(self, found: LocatedFinding) -> float:
        """Drops are one incident. So are errors on a route and the loss of its traffic."""
        if "drop" in self.incident.symptoms:
            return 1.0
        tests, evidence = found.finding.tests, self.incident.evidence
        if not tests or not self.incident.symptoms & SERVICE_SYMPTOMS:
            return 0.0
        return float(
            evidence.events[tests[0].select(evidence)].sum() / max(evidence.events.sum(), 1)
        )

    def _began_with(self, found: LocatedFinding, within_ms: int | None = None) -> bool:
        within_ms = within_ms or max(_CONCURRENT_MS, 2 * found.finding.window_ms)
        is_alike = found.symptom != "rise" or "drop" not in self.incident.symptoms
        return is_alike and abs(found.started_ms - self.incident.started_ms) <= within_ms


def _places(rows: Activity) -> Indexes:
    return np.maximum(rows[dim.ROUTE], rows[dim.TARGET])


def _actions(rows: Activity) -> Indexes:
    """What each row does and whether that fails. Scanners agree, whichever paths they guess."""
    actions = np.maximum(_places(rows), 0) >> 1 << 1 | (rows[dim.FAILED] == 1)
    return np.where(rows[dim.STATUS] == 404, 404, actions)


def _agreement(codes: Indexes, rows: Activity, other_codes: Indexes, others: Activity) -> float:
    """The overlap of two histograms, from 0 to 1."""
    ours, our_events = totals_by_code(codes, rows.events)
    theirs, their_events = totals_by_code(other_codes, others.events)
    _, left, right = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
    if not len(left):
        return 0.0
    shares = our_events[left] / rows.events.sum(), their_events[right] / others.events.sum()
    return float(np.minimum(*shares).sum())
