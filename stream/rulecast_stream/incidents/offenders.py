"""Who is behind an incident, and whether they got into accounts."""

from itertools import islice

import numpy as np

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.incidents.evidence import count_failures
from rulecast_stream.incidents.recent_activity import RecentActivity
from rulecast_stream.incidents.record import Offender
from rulecast_stream.incidents.state import TrackedIncident
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity

_LISTED = {dim.ADDRESS: 20, dim.NETWORK: 5}
_LISTED_OTHERS = 10
_MIN_NETWORK_SHARE = 0.1
_MIN_ACCOUNT_SHARE = 0.02
# A client with this many events elsewhere, for each in the incident, is an ordinary one.
_MIN_ELSEWHERE = 0.2
_MIN_ROUTES = 2  # With success. One alone may be only the login.


def drop_bystanders(incident: TrackedIncident, recent: RecentActivity, selected: Mask) -> None:
    """Forget the clients that also do ordinary things, unless a finding named them."""
    elsewhere = recent.whole.take(~selected)
    for dimension in (dim.ADDRESS, dim.ACCOUNT):
        if not (tally := incident.tallies.get(dimension)):
            continue
        named = incident.entities.get(dimension, ())
        rows = np.isin(elsewhere[dimension], np.fromiter(tally.events, np.int64))
        codes, inverse = np.unique(elsewhere[dimension][rows], return_inverse=True)
        totals = np.bincount(inverse, elsewhere.events[rows], len(codes))
        for code, total in zip(codes.tolist(), totals.tolist(), strict=True):
            if code not in named and total >= _MIN_ELSEWHERE * tally.events[code]:
                del tally.events[code]


def list_offenders(incident: TrackedIncident) -> tuple[Offender, ...]:
    if "abuse" not in incident.symptoms or incident.is_info:
        return ()
    offenders: list[Offender] = []
    evidence = incident.evidence
    for dimension in sorted(incident.tallies, key=lambda name: (name not in _LISTED, name)):
        sampled, kind = set(evidence[dimension].tolist()), dimension.removeprefix("field:")
        heaviest = incident.tallies[dimension].heaviest(None)
        chosen = (
            Offender(kind=kind, value=text, events=events)
            for code, events in heaviest
            if code in sampled and _is_worth_listing(incident, dimension, code, events)
            if (text := evidence.texts.get(code))
        )
        offenders += islice(chosen, _LISTED.get(dimension, _LISTED_OTHERS))
    return tuple(offenders)


def accounts_entered(evidence: Activity) -> Indexes:
    """The accounts that had any success."""
    return np.unique(_successes(evidence)[dim.ACCOUNT])


def accounts_used(evidence: Activity) -> int:
    """How many accounts succeeded on several routes, where those make up much of the success."""
    rows = _successes(evidence)
    places = np.maximum(rows[dim.ROUTE], rows[dim.TARGET])
    pairs = np.unique(np.column_stack([rows[dim.ACCOUNT], places]), axis=0)
    accounts, routes = np.unique(pairs[:, 0], return_counts=True)
    used = accounts[routes >= _MIN_ROUTES]
    events = rows.events[np.isin(rows[dim.ACCOUNT], used)].sum()
    return len(used) if 4 * events >= evidence.events.sum() - count_failures(evidence) else 0


def _successes(evidence: Activity) -> Activity:
    is_success = (evidence[dim.FAILED] != 1) & (evidence[dim.STATUS] < 400)
    return evidence.take(is_success & (evidence[dim.ACCOUNT] != dim.ABSENT))


def _is_worth_listing(incident: TrackedIncident, dimension: str, code: int, events: int) -> bool:
    """A network must hold several offenders. An account that was merely tried is not listed."""
    evidence, share = incident.evidence, events / incident.events
    if dimension == dim.NETWORK and share >= _MIN_NETWORK_SHARE:
        addresses = evidence[dim.ADDRESS][evidence[dim.NETWORK] == code].tolist()
        return len(incident.tallies[dim.ADDRESS].events.keys() & addresses) > 1
    if dimension == dim.ACCOUNT and share < _MIN_ACCOUNT_SHARE:
        rows = evidence.take(evidence[dim.ACCOUNT] == code)
        return code in incident.entities.get(dimension, ()) or len(_successes(rows)) > 0
    return dimension != dim.NETWORK
