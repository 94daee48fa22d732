"""Who is behind an incident."""

from itertools import islice

import numpy as np

from rulecast_stream.columns.columns import Mask
from rulecast_stream.incidents.recent_activity import RecentActivity
from rulecast_stream.incidents.record import Offender
from rulecast_stream.incidents.state import TrackedIncident
from rulecast_stream.incidents.takeovers import successes
from rulecast_stream.windows import dimensions as dim

_LISTED = {dim.ADDRESS: 20, dim.NETWORK: 5}
_LISTED_OTHERS = 10
_MIN_NETWORK_SHARE = 0.1
_MIN_ACCOUNT_SHARE = 0.02
# A client with this many events elsewhere, for each in the incident, is an ordinary one.
_MIN_ELSEWHERE = 0.2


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


def list_offenders(incident: TrackedIncident, signed: Mask) -> tuple[Offender, ...]:
    """Those that a finding named, and those in the `signed` rows of the evidence."""
    if "abuse" not in incident.symptoms or incident.is_info:
        return ()
    offenders: list[Offender] = []
    evidence = incident.evidence
    for dimension in sorted(incident.tallies, key=lambda name: (name not in _LISTED, name)):
        codes, kind = evidence[dimension], dimension.removeprefix("field:")
        sampled = incident.entities.get(dimension, set()).intersection(codes.tolist())
        sampled.update((codes[signed] if signed.any() else codes).tolist())
        heaviest = incident.tallies[dimension].heaviest(None)
        chosen = (
            Offender(kind=kind, value=text, events=events)
            for code, events in heaviest
            if code in sampled and _is_worth_listing(incident, dimension, code, events)
            if (text := evidence.texts.get(code))
        )
        offenders += islice(chosen, _LISTED.get(dimension, _LISTED_OTHERS))
    return tuple(offenders)


def _is_worth_listing(incident: TrackedIncident, dimension: str, code: int, events: int) -> bool:
    """A network must hold several offenders. An account that was merely tried is not listed."""
    evidence, share = incident.evidence, events / incident.events
    if dimension == dim.NETWORK and share >= _MIN_NETWORK_SHARE:
        addresses = evidence[dim.ADDRESS][evidence[dim.NETWORK] == code].tolist()
        return len(incident.tallies[dim.ADDRESS].events.keys() & addresses) > 1
    if dimension == dim.ACCOUNT and share < _MIN_ACCOUNT_SHARE:
        rows = evidence.take(evidence[dim.ACCOUNT] == code)
        return code in incident.entities.get(dimension, ()) or len(successes(rows)) > 0
    return dimension != dim.NETWORK
