"""Who is behind an incident, and whether they got into accounts."""

import numpy as np

from rulecast_stream.columns.columns import Mask
from rulecast_stream.incidents.recent_activity import RecentActivity
from rulecast_stream.incidents.record import Offender
from rulecast_stream.incidents.state import TrackedIncident
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity

_LISTED = {dim.ADDRESS: 20, dim.NETWORK: 5}
_LISTED_OTHERS = 10
_MIN_NETWORK_SHARE = 0.1
_MIN_ELSEWHERE = (
    0.2  # Of a client's events. From here on it is an ordinary client caught in a slice.
)
_MIN_ROUTES = 2  # With success. One alone may be only the login.


def drop_bystanders(incident: TrackedIncident, recent: RecentActivity, selected: Mask) -> None:
    """Forget the clients that also do ordinary things, unless a finding named them."""
    elsewhere = recent.whole.take(~selected)
    for dimension in (dim.ADDRESS, dim.ACCOUNT):
        if not (tally := incident.tallies.get(dimension)):
            continue
        named = _named(incident, dimension)
        rows = np.isin(elsewhere[dimension], np.fromiter(tally.events, np.int64))
        codes, inverse = np.unique(elsewhere[dimension][rows], return_inverse=True)
        totals = np.bincount(inverse, elsewhere.events[rows], len(codes))
        for code, total in zip(codes.tolist(), totals.tolist(), strict=True):
            if code not in named and total >= _MIN_ELSEWHERE * tally.events[code]:
                del tally.events[code]


def list_offenders(incident: TrackedIncident) -> tuple[Offender, ...]:
    if "abuse" not in incident.symptoms or incident.is_info:
        return ()
    offenders = []
    for dimension in sorted(incident.tallies, key=lambda name: (name not in _LISTED, name)):
        heaviest = incident.tallies[dimension].heaviest(_LISTED.get(dimension, _LISTED_OTHERS))
        for code, events in heaviest:
            text = (
                incident.evidence.texts.get(code)
                if _is_sampled(incident, dimension, code)
                else None
            )
            if text and (dimension != dim.NETWORK or _is_shared(incident, code, events)):
                kind = dimension.removeprefix("field:")
                offenders.append(Offender(kind=kind, value=text, events=events))
    return tuple(offenders)


def accounts_used(evidence: Activity) -> int:
    """How many accounts succeeded on several routes, where those make up much of the success."""
    is_success = (evidence[dim.FAILED] == 0) & (evidence[dim.STATUS] < 400)
    rows = evidence.take(is_success & (evidence[dim.ACCOUNT] != dim.ABSENT))
    places = np.maximum(rows[dim.ROUTE], rows[dim.TARGET])
    pairs = np.unique(np.column_stack([rows[dim.ACCOUNT], places]), axis=0)
    accounts, routes = np.unique(pairs[:, 0], return_counts=True)
    used = accounts[routes >= _MIN_ROUTES]
    events = rows.events[np.isin(rows[dim.ACCOUNT], used)].sum()
    return len(used) if 4 * events >= evidence.events[is_success].sum() else 0


def _is_sampled(incident: TrackedIncident, dimension: str, code: int) -> bool:
    return bool((incident.evidence[dimension] == code).any())


def _is_shared(incident: TrackedIncident, network: int, events: int) -> bool:
    """Whether several addresses of this network send much of the incident."""
    evidence = incident.evidence
    addresses = np.unique(evidence[dim.ADDRESS][evidence[dim.NETWORK] == network]).tolist()
    offending = incident.tallies[dim.ADDRESS].events.keys() & addresses
    return len(offending) > 1 and events >= _MIN_NETWORK_SHARE * incident.events


def _named(incident: TrackedIncident, dimension: str) -> set[int]:
    causes = (cause for cause in incident.causes.values() if not cause.is_explained)
    firsts = (cause.finding.tests[0] for cause in causes if cause.finding.kind == "entity")
    return {test.codes[0] for test in firsts if test.dimension == dimension}
