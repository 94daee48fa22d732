"""One step's activity as the table that the kernels read, sampled by client if it is large."""

import re

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.columns.kernels.string_table import HASH_MULTIPLIER
from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import ABSENT, Layout, bucket_of
from rulecast_stream.windows.group_by import KeyIndex, dictionary_encode, distinct_rows
from rulecast_stream.windows.text_codes import code_of

SAMPLED_CLIENTS = 8000
EMPTY_SIZE = int(bucket_of(np.ones(1))[0])  # Smaller answers, and those with no size, count as it.
COLUMNS = {
    dim.STATUS: r.STATUS_OF,
    dim.FAILED: r.FAILED_OF,
    dim.LATENCY: r.LATENCY_OF,
    dim.SIZE: r.SIZE_OF,
    dim.MARKS: r.MARKS_OF,
    dim.RULE: r.RULE_OF,
    dim.COUNTRY: r.COUNTRY_OF,
    dim.AGENT: r.AGENT_OF,
}

_STRATA, _REGISTERS = 251, 16
_MAX_VALUES = 1000  # Of one dimension in one step.
_MAX_CACHED_ROUTES = 100_000
# The first segment of a path, after those that all routes of an API share.
_SECTION = re.compile(r"(?:/(?:api|rest|v\d+|\{id\})(?=/))*/[^/]+(?=/)")


def section_of(route: str) -> str | None:
    """Such as "/api/v1/orders" for "/api/v1/orders/{id}", and for "/api/v1/orders" too."""
    found = _SECTION.match(route + "/")
    return found[0] if found else None


def clients_of(activity: Activity) -> Indexes:
    """Each row's address, or else its account."""
    addresses = activity[dim.ADDRESS]
    if dim.ACCOUNT not in activity.codes:
        return addresses
    return np.where(addresses == ABSENT, activity[dim.ACCOUNT], addresses)


class StepReader:
    def __init__(self, layout: Layout) -> None:
        self.place = dim.ROUTE if dim.ROUTE in layout.field_of else dim.TARGET
        self._has_size = dim.SIZE in layout.field_of
        self._sections: dict[int, int] = {}

    def read(self, activity: Activity) -> Indexes:
        """By column, then by row. Rows are sorted by client and weight, and 0 is no weight."""
        clients, weights = clients_of(activity), np.ones(len(activity), np.int64)
        if activity.events.sum() > SAMPLED_CLIENTS:
            weights = _sample(clients, activity[self.place] ^ activity[dim.STATUS])
            sampled = KeyIndex(1)
            sampled.number([clients[weights > 0]])
            kept = np.flatnonzero(sampled.find([clients]) >= 0)
            activity, clients, weights = activity.take(kept), clients[kept], weights[kept]
        rows = np.full((r.NARROW_OF + 1, len(clients)), ABSENT)
        rows[r.CLIENT_OF], rows[r.WEIGHT_OF], rows[r.EVENTS_OF] = clients, weights, activity.events
        rows[r.ROUTE_OF] = activity[self.place]
        for dimension, column in COLUMNS.items():
            if dimension in activity.codes:
                rows[column] = activity.codes[dimension]
        if self._has_size:  # Errors and redirects have sizes of their own.
            sizes = np.maximum(activity[dim.SIZE], EMPTY_SIZE)
            rows[r.SIZE_OF] = np.where(rows[r.STATUS_OF] <= 200, sizes, ABSENT)
        if rows.shape[1] > _MAX_VALUES:
            rows = _bounded(rows)
        if self.place == dim.ROUTE:
            rows[r.SECTION_OF] = self._sections_of(rows[r.ROUTE_OF].tolist(), activity)
        return rows.take(np.lexsort((rows[r.WEIGHT_OF], rows[r.CLIENT_OF])), axis=1)

    def _sections_of(self, routes: list[int], activity: Activity) -> list[int]:
        known = self._sections
        if len(known) > _MAX_CACHED_ROUTES:
            known.clear()
        for route in set(routes).difference(known):
            section = section_of(activity.texts.get(route) or "")
            known[route] = code_of(section) if section else ABSENT
        return [known[route] for route in routes]


def _bounded(rows: Indexes) -> Indexes:
    """Without the rarest values where there are too many, and with equal rows merged."""
    events = rows[r.EVENTS_OF].copy()
    for column in (r.ROUTE_OF, r.COUNTRY_OF, r.AGENT_OF):
        values, indexes = dictionary_encode(rows[column])
        if len(values) > _MAX_VALUES:
            totals = np.bincount(indexes, events)
            rows[column, totals[indexes] <= np.partition(totals, -_MAX_VALUES)[-_MAX_VALUES]] = (
                ABSENT
            )
    rows[r.EVENTS_OF] = 0
    firsts, groups = distinct_rows(rows)
    rows = rows.take(firsts, axis=1)
    rows[r.EVENTS_OF] = np.bincount(groups, events)
    return rows


def _sample(clients: Indexes, kinds: Indexes) -> Indexes:
    """Each row's weight. Busy routes and statuses give up clients, so that rare ones keep theirs.

    A client's draw is its hash, so it is the same in every step and however rows are split.
    """
    draws = (clients * HASH_MULTIPLIER >> 11 & 2**52 - 1) / 2**52
    strata = kinds % _STRATA
    lowest = np.ones(_STRATA * _REGISTERS)
    np.minimum.at(lowest, strata * _REGISTERS + (clients & _REGISTERS - 1), draws)
    # The lowest of n draws is about 1 / (n + 1).
    sizes = _REGISTERS**2 / lowest.reshape(_STRATA, -1).sum(axis=1) - _REGISTERS
    caps = SAMPLED_CLIENTS >> np.arange(9)
    cap = caps[np.argmax(np.minimum(sizes, caps[:, None]).sum(axis=1) <= SAMPLED_CLIENTS)]
    weights = (1 << np.ceil(np.log2(np.maximum(sizes / cap, 1))).astype(np.int64))[strata]
    sampled: Indexes = np.where(clients == ABSENT, 1, weights * (draws * weights < 1))
    return sampled
