"""The guard on a URL's punctuation: marks that ordinary clients do not send."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Columns, Floats, Indexes, Mask
from rulecast_stream.columns.request_columns import read_punctuation
from rulecast_stream.columns.request_parts import MARKS
from rulecast_stream.columns.secrets import MASK_OR_HASH
from rulecast_trainer.features.encoding import CategoricalFeature, ConditionJson
from rulecast_trainer.features.field_sample import FieldSample, Value
from rulecast_trainer.features.known_routes import route_keys
from rulecast_trainer.features.support import MIN_SUPPORT
from rulecast_trainer.pipeline.guards.profile import MIN_ROWS_FOR_SET, FieldGuard, rows_meeting
from rulecast_trainer.pipeline.guards.rare_values import NO_VALUES, RareValues

# URLs treat these like letters (RFC 3986), so any link or deploy may bring them.
_UNRESERVED = frozenset("-._~")
# What a base64 token may hold, where the archive has only its mask.
_IN_TOKENS = sum(1 << MARKS.index(mark) for mark in ("/", "=", "//", "==", "--", "__"))
# People choose their passwords, so this mask may stand for any mark.
_MASKED_PASSWORD = rf"(?i:pass[a-z_]*|pwd?)=(?:{MASK_OR_HASH.pattern})"
_MAX_FREE_TEXT_ROUTES = 3
_MIN_OWN_MARKS = 3


@dataclass(frozen=True)
class PunctuationProfile:
    field: str
    count: int
    within: Sequence[ConditionJson] = ()  # Other events are not judged.
    marks: RareValues = NO_VALUES

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys([self.field, *(each["field"] for each in self.within)]))

    def emptied(self, support: int) -> Self:
        return replace(self, marks=RareValues(support, len(MARKS)))

    def extended(self, columns: Columns, events: Floats) -> Self:
        bits = _read(columns, self.field)
        if self.within:
            bits = bits * rows_meeting(self.within, columns)
        found = {mark: events[rows][: self.marks.size].tolist() for mark, rows in _by_mark(bits)}
        return replace(self, marks=self.marks.merged(replace(self.marks, events=found)))

    def merged(self, later: Self) -> Self:
        return replace(self, marks=self.marks.merged(later.marks))

    def guard(self, support: int | None, burst_span: float = 0) -> FieldGuard:
        odd = self.marks.unsupported(support or 0, burst_span, lambda _: True)
        usual = _UNRESERVED | (self.marks.events.keys() - odd)
        listed = [mark for mark in MARKS if mark in usual]
        condition = {
            "field": self.field,
            "of": "punctuation",
            "operator": "not in",
            "value": listed,
        }
        return FieldGuard([condition], self.marks.events_of(odd), self.within)


def punctuation_profiles(sample: FieldSample, url: FieldSample) -> Iterator[PunctuationProfile]:
    """One for all events, and a stricter one that leaves out routes such as a search.

    `sample` is the URL, or its query where the log keeps that apart.
    """
    if sample.count < MIN_ROWS_FOR_SET:
        return
    route = CategoricalFeature.from_sample(url)
    routes, keys = route_keys(route, url)
    masked = np.bincount(keys[_matches(sample.columns, sample.field, _MASKED_PASSWORD)] + 1)[1:]
    unseen = [str(routes[key]) for key in np.flatnonzero(masked >= MIN_SUPPORT)]
    yield PunctuationProfile(
        sample.field, sample.count, [route.among("not in", unseen)] if unseen else []
    )
    if free_text := set(_free_text_routes(routes, keys, sample)).difference(unseen):
        within = [route.among("not in", [*unseen, *free_text])]
        yield PunctuationProfile(sample.field, sample.count, within)


def rows_by_mark(columns: Columns, field: str) -> Iterator[tuple[str, Mask]]:
    return _by_mark(_read(columns, field))


def _free_text_routes(routes: Sequence[Value], keys: Indexes, sample: FieldSample) -> list[str]:
    """The few routes without which several marks would lack support."""
    by_mark = rows_by_mark(sample.columns, sample.field)
    counts = np.array(
        [np.bincount(keys[rows] + 1, minlength=len(routes) + 1) for _, rows in by_mark]
    )
    chosen: list[str] = []
    while routes and len(counts) and len(chosen) < _MAX_FREE_TEXT_ROUTES:
        totals = counts.sum(axis=1, keepdims=True)
        own_marks = ((totals >= MIN_SUPPORT) & (totals - counts < MIN_SUPPORT)).sum(axis=0)[1:]
        if own_marks.max() < _MIN_OWN_MARKS:
            break
        counts[:, own_marks.argmax() + 1] = 0
        chosen.append(str(routes[own_marks.argmax()]))
    return chosen if len(chosen) < len(routes) else []


def _read(columns: Columns, field: str) -> Indexes:
    bits = read_punctuation(columns, field).clip(0, None)
    if (bits & (1 << MARKS.index("*") | 1 << MARKS.index("~"))).any():
        bits |= _matches(columns, field, MASK_OR_HASH.pattern) * _IN_TOKENS
    return bits


def _matches(columns: Columns, field: str, pattern: str) -> Mask:
    found = pc.match_substring_regex(columns.as_texts(field), pattern)
    return np.asarray(found.fill_null(False))


def _by_mark(bits: Indexes) -> Iterator[tuple[str, Mask]]:
    """The rows of each reserved mark that any row has."""
    seen = int(np.bitwise_or.reduce(bits))
    for bit, mark in enumerate(MARKS):
        if seen >> bit & 1 and mark not in _UNRESERVED:
            yield mark, (bits >> bit & 1).astype(np.bool_)
