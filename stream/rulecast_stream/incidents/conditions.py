"""A test of a slice as conditions of the rule format, which select the same events."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from posixpath import commonpath
from typing import Any

import numpy as np

from rulecast_stream.columns.request_parts import MARKS, WILDCARD
from rulecast_stream.columns.secrets import MASK_OR_HASH
from rulecast_stream.incidents.tally import totals_by_code
from rulecast_stream.rules.document import Condition
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import ABSENT, BUCKET_EDGES, Layout
from rulecast_stream.windows.readers.texts import EMAIL
from rulecast_stream.windows.slices import SliceTest

Conditions = list[dict[str, Any]]

MAX_ITEMS = 50
_MAX_TEXT_CHARS = 199  # A longer text may have been cut.
_MAX_ROUTES = 5
_PADDED = re.compile(r"(^|\.)0\d")
_READINGS = {dim.ROUTE: "route", dim.AGENT: "family"}


class ConditionWriter:
    """`evidence` holds the incident's events, and `rules` the conditions of each rule hit."""

    def __init__(self, layout: Layout, evidence: Activity, rules: Mapping[int, Conditions]) -> None:
        self._layout, self._evidence, self._rules = layout, evidence, rules

    def write(self, test: SliceTest) -> Conditions | None:
        """None where no condition would do, as for a value that is known only by its hash."""
        if test.dimension == dim.RULE:
            return self._rules.get(test.codes[0]) if len(test.codes) == 1 else None
        if (field := self._layout.field_of.get(test.dimension)) is None:
            return None
        writers: dict[str, Callable[[str, SliceTest], Conditions | None]] = {
            dim.ADDRESS: self._client,
            dim.NETWORK: self._client,
            dim.ROUTE: self._routes,
            dim.STATUS: _status,
            dim.FAILED: self._failed,
            dim.MARKS: self._marks,
            dim.LATENCY: _buckets,
            dim.SIZE: _buckets,
        }
        return writers.get(test.dimension, self._listed)(field, test)

    def _listed(self, field: str, test: SliceTest) -> Conditions | None:
        if test.codes == (ABSENT,):
            if test.dimension == dim.NETWORK:  # A host name has none, and is not missing.
                return None
            return [{"field": field, "operator": "in", "value": ["", "-"], "or_missing": True}]
        if not (texts := self._texts(test.codes)):
            return None
        reading = {"of": _READINGS[test.dimension]} if test.dimension in _READINGS else {}
        operator = "in network" if test.dimension == dim.NETWORK else "in"
        return [{"field": field, **reading, "operator": operator, "value": texts}]

    def _texts(self, codes: Sequence[int]) -> list[str] | None:
        texts = [text for code in codes if (text := self._evidence.texts.get(code))]
        if len(texts) < len(codes) or len(texts) > MAX_ITEMS or not all(map(_is_literal, texts)):
            return None
        return sorted(texts)

    def _routes(self, field: str, test: SliceTest) -> Conditions | None:
        """Many routes of one section are written as that section, and so is a masked one."""
        routes = [self._evidence.texts.get(code) or "" for code in test.codes]
        is_exact = len(routes) <= _MAX_ROUTES and all(map(_is_literal, routes))
        if is_exact or not all(route.startswith("/") for route in routes):
            return self._listed(field, test)
        section = "/".join(takewhile(_is_literal, commonpath(routes).split("/")))
        if section in ("", "/") or not _is_literal(section):
            return self._listed(field, test)
        items = [section] * (section in routes) + [section + WILDCARD]
        return [{"field": field, "of": "route", "operator": "in", "value": items}]

    def _peers(self, field: str, test: SliceTest, rows: Activity) -> Conditions | None:
        """Rules read no address that has a port or padded numbers, so those go by their start."""
        if not len(rows) or not (address := self._evidence.texts.get(rows[dim.ADDRESS].max())):
            return self._listed(field, test)
        has_port, is_network = (rows[dim.PORT] == 1).any(), test.dimension == dim.NETWORK
        if not (has_port or (is_network and _PADDED.search(address))):
            return self._listed(field, test)
        if len(test.codes) > 1 or (is_network and ":" in address):
            return None
        start = f"[{address}]" if ":" in address else f"{address}:"
        start = address[: address.rindex(".") + 1] if is_network else start
        return [{"field": field, "operator": "starts with", "value": start}]

    def _client(self, field: str, test: SliceTest) -> Conditions | None:
        rows = self._evidence.take(test.select(self._evidence))
        headers, events = totals_by_code(rows[dim.FORWARDED], rows.events)
        if 2 * events.sum() <= rows.events.sum():
            return self._peers(field, test, rows)
        field = self._layout.field_of[dim.FORWARDED]
        if np.isin(headers, rows[dim.ADDRESS]).all():  # The header holds only the address.
            return self._listed(field, test)
        is_steady = events.sum() >= 3 * len(headers)
        if is_steady and (texts := self._texts(headers.tolist())):
            return [{"field": field, "operator": "in", "value": texts}]
        if len(test.codes) > 1 or not (texts := self._texts(test.codes)):
            return None
        # The client varies what comes before its own address.
        start = texts[0].removesuffix("0/24").removesuffix(":/48")
        whole = filter(None, map(self._evidence.texts.get, headers.tolist()))
        operator = "ends with" if all(text.endswith(start) for text in whole) else "contains"
        return [{"field": field, "operator": operator, "value": start}]

    def _failed(self, field: str, test: SliceTest) -> Conditions | None:
        if test.codes != (1,):
            return None
        rows = self._evidence.take(test.select(self._evidence))
        if self._layout.roles.status and (rows[dim.STATUS] // 100 == 4).all():
            return _status(field, SliceTest(dim.STATUS, "between", (400, 499)))
        words = tuple(np.unique(rows[dim.OUTCOME]).tolist())
        return self.write(SliceTest(dim.OUTCOME, "in", words))

    def _marks(self, field: str, test: SliceTest) -> Conditions | None:
        if test.operator != "has":
            return None
        marks = [mark for bit, mark in enumerate(MARKS) if test.codes[0] >> bit & 1]
        field = self._layout.roles.query or field
        return [{"field": field, "of": "punctuation", "operator": "in", "value": marks}]


def written(conditions: Sequence[Condition]) -> Conditions:
    return [each.model_dump(mode="json", exclude_defaults=True) for each in conditions]


def _is_literal(text: str) -> bool:
    is_changed = len(text) > _MAX_TEXT_CHARS or MASK_OR_HASH.search(text) or EMAIL in text
    return not (is_changed or text.endswith(WILDCARD))


def _status(field: str, test: SliceTest) -> Conditions | None:
    if ABSENT in test.codes:
        return [_no_number(field)] if len(test.codes) == 1 else None
    if test.operator == "in":
        return [{"field": field, "operator": "in", "value": sorted(test.codes)}]
    first, last = test.codes
    lower = {"field": field, "operator": ">=", "value": first}
    return [lower] if last >= 599 else [lower, {"field": field, "operator": "<=", "value": last}]


def _buckets(field: str, test: SliceTest) -> Conditions | None:
    first, last = min(test.codes), max(test.codes)
    if last == ABSENT:
        return [_no_number(field)]
    if test.operator == "in" and last - first >= len(test.codes):
        return None
    conditions: Conditions = []
    if first > 0 or last + 1 >= len(BUCKET_EDGES):
        conditions.append({"field": field, "operator": ">=", "value": _edge(max(first, 0))})
    if last + 1 < len(BUCKET_EDGES):
        missing = {"or_missing": True} if first == ABSENT else {}
        conditions.append({"field": field, "operator": "<", "value": _edge(last + 1), **missing})
    return conditions


def _no_number(field: str) -> dict[str, Any]:
    return {"field": field, "operator": "<", "value": 0, "or_missing": True}


def _edge(bucket: int) -> float:
    edge = float(BUCKET_EDGES[bucket])
    return int(edge) if edge.is_integer() else edge
