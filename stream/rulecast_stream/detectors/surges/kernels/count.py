"""Finding the slices of each row, and counting one step's clients in them."""

from typing import Any

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.jit.decorators import inline, noalloc_kernel

MAX_ROW_SLICES = 48
_MAX_MARKS = 12
# A row counts for its own bucket and this many less one towards the usual. A row that is further
# out than that is rare enough in the slices that it does count for.
_SLOW_BUCKETS, _SIZE_BUCKETS = 4, 3
_NARROW_ROUTES = 2
# So that no one client moves the volume much, and it still falls when the same clients send less.
_VOLUME_POWER = 0.7
_SESSION_MINUTES = 30


@inline
def count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@noalloc_kernel
def profile_clients(rows: Indexes, recent: Any, now: float) -> float:
    """Mark the rows of narrow clients, and return the step's volume. Rows are sorted by client."""
    volume, anonymous, first = 0.0, 0, 0
    while first < rows.shape[1]:
        client, end = rows[r.CLIENT_OF, first], first
        routes = events = weight = 0
        while end < rows.shape[1] and rows[r.CLIENT_OF, end] == client:
            routes |= 1 << rows[r.ROUTE_OF, end] % 61
            events += rows[r.EVENTS_OF, end]
            weight = weight or rows[r.WEIGHT_OF, end]
            end += 1
        if client < 0:
            anonymous = events
        else:
            volume += weight * events**_VOLUME_POWER
            known = recent[client % len(recent)]
            if known.client == client and now - known.time <= _SESSION_MINUTES:
                routes |= known.routes
            known.client, known.routes, known.time = client, routes, now
        for row in range(first, end):
            rows[r.NARROW_OF, row] = client >= 0 and count_bits(routes) <= _NARROW_ROUTES
        first = end
    return volume + anonymous


@inline
def _put(keys: Indexes, links: Indexes, at: int, parent: int, trait: int, value: int) -> int:
    keys[0, at], keys[1, at], keys[2, at] = keys[0, parent] | trait, keys[1, parent], value
    links[0, at], links[1, at] = links[0, parent], parent
    return at + 1


@inline
def _put_traits(rows: Indexes, row: int, place: int, keys: Indexes, links: Indexes, at: int) -> int:
    parent, status = at - 1, rows[r.STATUS_OF, row]
    if status >= 500:
        at = _put(keys, links, at, parent, r.ERROR, 0)
        at = _put(keys, links, at, parent, r.ERROR_STATUS, status)
    elif status >= 400:
        at = _put(
            keys, links, at, parent, r.NOT_FOUND if status == 404 else r.FAILED_STATUS, status
        )
    elif rows[r.FAILED_OF, row] == 1:
        at = _put(keys, links, at, parent, r.FAILED, 0)
    elif status >= 300 and status != 304:
        at = _put(keys, links, at, parent, r.REDIRECT, status)
    latency, size = rows[r.LATENCY_OF, row], rows[r.SIZE_OF, row]
    for bucket in range(max(latency - _SLOW_BUCKETS, 0) + 1, latency + 1):
        at = _put(keys, links, at, parent, r.SLOW, bucket)
    if place == r.ROUTE and size >= 0:
        for offset in range(_SIZE_BUCKETS):
            at = _put(keys, links, at, parent, r.LARGE, size - offset)
            at = _put(keys, links, at, parent, r.SMALL, size + offset)
    if place != r.SECTION:
        for trait, column in ((r.COUNTRY, r.COUNTRY_OF), (r.AGENT, r.AGENT_OF)):
            if rows[column, row] >= 0:
                at = _put(keys, links, at, parent, trait, rows[column, row])
    if place == r.SITE:
        if rows[r.RULE_OF, row] >= 0:
            at = _put(keys, links, at, parent, r.RULE, rows[r.RULE_OF, row])
        marks, end = rows[r.MARKS_OF, row], at + _MAX_MARKS
        while marks > 0 and at < end:
            at = _put(keys, links, at, parent, r.MARK, marks & -marks)
            marks &= marks - 1
    return at


@noalloc_kernel
def list_slices(rows: Indexes, first: int, end: int, keys: Indexes, links: Indexes) -> int:
    """Write each slice's key, and in `links` its row and its parent's position. Return how many."""
    at = 0
    for row in range(first, end):
        if not rows[r.WEIGHT_OF, row]:
            continue
        whole = at
        for place in range(3):
            code = 0 if place == r.SITE else rows[r.ROUTE_OF + (place == r.SECTION), row]
            if code >= 0:
                keys[0, at], keys[1, at], keys[2, at] = place << r.TRAIT_BITS, code, 0
                links[0, at], links[1, at] = row, whole
                at = _put_traits(rows, row, place, keys, links, at + 1)
    return at


@noalloc_kernel
def count_slices(
    rows: Indexes,
    slots: Indexes,
    kinds: Indexes,
    policies: Any,
    links: Indexes,
    slices: Any,
    runs: Any,
    now: float,
    touched: Indexes,
    count: int,
) -> int:
    """Add rows to each slice's `STEP` run. `touched` lists `count` slots, each with its parent."""
    for at in range(len(slots)):
        slot, row = slots[at], links[0, at]
        state, run = slices[slot], runs[slot, r.STEP]
        client, events = rows[r.CLIENT_OF, row], rows[r.EVENTS_OF, row]
        if run.start != now or not run.sampled:
            touched[count, 0], touched[count, 1] = slot, slots[links[1, at]]
            count += 1
            run.start, state.last_client, state.section = now, -1, rows[r.SECTION_OF, row]
            run.clients = run.sampled = run.anonymous = run.narrow = 0
            run.low_bits = run.high_bits = 0
        if client < 0:
            run.clients += events
            run.sampled += events / policies[kinds[at]].burst
            run.anonymous += events / policies[kinds[at]].burst
        elif client != state.last_client:
            state.last_client = client
            run.clients += rows[r.WEIGHT_OF, row]
            run.sampled += 1
            run.narrow += rows[r.NARROW_OF, row]
            if client & 64:
                run.high_bits |= 1 << (client & 63)
            else:
                run.low_bits |= 1 << (client & 63)
        if rows[r.LATENCY_OF, row] >= 0:
            state.step_latency += events * rows[r.WEIGHT_OF, row] * rows[r.LATENCY_OF, row]
            state.step_latency_events += events * rows[r.WEIGHT_OF, row]
        if rows[r.SIZE_OF, row] >= 0:
            state.step_size += events * rows[r.WEIGHT_OF, row] * rows[r.SIZE_OF, row]
            state.step_size_events += events * rows[r.WEIGHT_OF, row]
    return count
