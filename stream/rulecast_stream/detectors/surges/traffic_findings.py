"""A change in all traffic as a finding, which says where it lies if it lies somewhere."""

from collections.abc import Mapping

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.detectors.bands.alerts import format_duration
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.detectors.surges.kernels.judge import GONE_SHARE
from rulecast_stream.detectors.surges.slice_tracker import SliceTracker
from rulecast_stream.detectors.surges.surge import count_clients
from rulecast_stream.detectors.surges.traffic_tracker import TrafficChange
from rulecast_stream.detectors.surges.traits import SliceKey
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.slices import equal_to

_MIN_SHORTFALL = 3  # Clients, below `GONE_SHARE` of the usual.
_MIN_PART = 0.6  # Of the fall.
_NARROW_SHARE = 0.7
_ANONYMOUS_FLOOD = 10  # With no clients to follow, only its size tells a flood from a crowd.
_ROUTE, _SECTION = r.ROUTE << r.TRAIT_BITS, r.SECTION << r.TRAIT_BITS
_PARTS = {_ROUTE: "on", _SECTION: "on", r.COUNTRY: "from", r.AGENT: "with agent"}


def shares_of_site(tracker: SliceTracker) -> tuple[Indexes, np.ndarray]:
    """The slots of routes, sections, countries and agents, and the usual share of each."""
    slots, site = np.flatnonzero(np.isin(tracker.index.keys[0], list(_PARTS))), tracker.slices[0]
    if site["learned_total"] > site["total"]:
        return slots, tracker.slices["learned_usual"][slots] / site["learned_total"]
    return slots, tracker.decayed("usual")[slots] / max(tracker.decayed("total")[0], 1)


def locate_drop(change: TrafficChange, tracker: SliceTracker) -> SliceKey | None:
    """The one part of the traffic that has gone, if that explains most of the fall."""
    slots, shares = shares_of_site(tracker)
    parts = tracker.slices[slots]
    since = tracker.slices[0]["count"] - parts["parent_count"]
    shortfalls = parts["shortfall"] + GONE_SHARE * shares * since
    fall = 1 - change.events / max(change.usual_events, 1)
    is_gone = (shortfalls >= _MIN_SHORTFALL) & (shares >= _MIN_PART * fall) & (parts["count"] > 0)
    gone = zip(shares[is_gone].round(2).tolist(), map(tracker.key_of, slots[is_gone]), strict=True)
    return max(gone, default=(0, None))[1]


def drop_finding(
    change: TrafficChange, end_ms: int, part: SliceKey | None, place: str, names: Mapping[int, str]
) -> Finding:
    title, where, tests = "Traffic dropped" if change.events else "No traffic", "", []
    if part and (name := names.get(code := part.code or part.value)):
        title = f"Traffic dropped {_PARTS[part.kind]} {name}"
        where = f". What is missing is the traffic {_PARTS[part.kind]} {name}"
        dimensions = {_ROUTE: place, r.COUNTRY: dim.COUNTRY, r.AGENT: dim.AGENT}
        tests = [equal_to(dimensions[part.kind], code)] if part.kind in dimensions else []
    finding = _finding(change, end_ms, title, where)
    return finding.model_copy(update={"tests": tuple(tests)})


def rise_finding(change: TrafficChange, end_ms: int, rows: Indexes) -> Finding:
    sampled = rows[r.WEIGHT_OF] > 0
    everyone = count_clients(rows, sampled)
    is_flood = count_clients(rows, sampled & (rows[r.NARROW_OF] > 0)) >= _NARROW_SHARE * everyone
    if 2 * count_clients(rows, rows[r.CLIENT_OF] < 0) > everyone:
        is_flood = change.events >= _ANONYMOUS_FLOOD * change.usual_events
    if is_flood:
        return _finding(change, end_ms, "Flood across the site", ". It is not on any one route")
    finding = _finding(change, end_ms, "More traffic", "")
    return finding.model_copy(update={"severity": "info"})


def _finding(change: TrafficChange, end_ms: int, title: str, remark: str) -> Finding:
    window_ms = end_ms - change.start_ms
    return Finding(
        kind="band",
        check="traffic/drop" if change.is_drop else "traffic/rise",
        severity="page",
        title=title,
        reason=f"{change.events:,.0f} event{'s' * (change.events != 1)} in "
        f"{format_duration(window_ms)}; about {change.usual_events:,.0f} expected{remark}",
        window_ms=window_ms,
        actual=change.events,
        usual=change.usual_events,
        is_drop=change.is_drop,
    )
