"""When an incident has lasted so long that it is the new normal, and may be learned."""

import numpy as np

from rulecast_stream.core.time import DAY_MS, HOUR_MS
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.incidents.evidence import LocatedFinding, subject_of
from rulecast_stream.incidents.recent_activity import RecentActivity
from rulecast_stream.incidents.state import TrackedIncident
from rulecast_stream.windows import dimensions as dim

NORMAL_AFTER_MS = 2 * DAY_MS
_MAX_FAILED = 0.1
_MAX_GROWTH = 2
_MAX_PAUSE_MS = 6 * HOUR_MS  # A surge or drop that returns later than this is a new one.


def has_become_normal(incident: TrackedIncident, recent: RecentActivity) -> bool:
    """Only the successful traffic of established clients can, or a lasting lower level."""
    if incident.active_ms - incident.started_ms < NORMAL_AFTER_MS or incident.is_info:
        return False
    if any(_is_never_normal(cause.finding) for cause in incident.causes.values()):
        return False
    whole = recent.whole
    if not incident.selection.slices:
        return len(whole) > 0
    if incident.failures > _MAX_FAILED * incident.events:
        return False
    rows = incident.selection.select(whole)
    clients = whole[dim.ADDRESS if dim.ADDRESS in whole.codes else dim.ACCOUNT]
    of_known = whole.events[rows][np.isin(clients[rows], clients[~rows])].sum()
    return incident.is_established or bool(2 * of_known > whole.events[rows].sum())


def is_still_normal(found: LocatedFinding, normal: Finding, pause_ms: int) -> bool:
    """Whether a finding is no worse than one that became normal, until training has learned it."""
    finding = found.finding
    if (finding.check, subject_of(finding)) != (normal.check, subject_of(normal)):
        return False
    scale = finding.window_ms / normal.window_ms
    if finding.kind != "entity" and pause_ms > _MAX_PAUSE_MS:
        return False
    if finding.is_drop:
        return _MAX_GROWTH * (finding.actual + 1) >= normal.actual * scale
    return finding.actual <= _MAX_GROWTH * normal.actual * max(scale, 1) and not found.is_failing


def _is_never_normal(finding: Finding) -> bool:
    """A payload can succeed, and what a rule forbids is for its writer to allow."""
    is_ruled = finding.kind == "rule" or "/rule/" in finding.check
    return is_ruled or any(test.dimension == dim.MARKS for test in finding.tests)
