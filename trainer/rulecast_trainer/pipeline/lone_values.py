"""Finding the values that one client alone sends, so that no one client can make them normal.

Guards count support in events. So before they are fitted, each guarded field is searched for values
that lack support without their busiest clients. Where a client sends many of those and others send
few, its events with them are left out of training. They are no support, and cost no budget.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_stream.columns.request_parts import WILDCARD
from rulecast_stream.config.roles import Roles
from rulecast_stream.core.time import DAY_MS
from rulecast_stream.rules.document import Document, parse_document
from rulecast_trainer.features import recognition
from rulecast_trainer.features.encoding import (
    MISSING,
    CategoricalFeature,
    ConditionJson,
    Feature,
    NumericFeature,
)
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.roles.choice import find_roles, refused_rows
from rulecast_trainer.features.roles.probe import FieldProbe
from rulecast_trainer.features.selection import FeatureSelection
from rulecast_trainer.features.support import FEW_EVENTS, MIN_SUPPORT
from rulecast_trainer.pipeline.guards.punctuation import rows_by_mark
from rulecast_trainer.pipeline.guards.ranges import far_out
from rulecast_trainer.pipeline.guards.sets import max_set_size

_MIN_CLIENTS = 30  # Among fewer, such as a few services or proxies, each has values of its own.
# So many clients may stand out, each by this factor from the next one after them.
_MAX_LONE_CLIENTS, _LONE_FACTOR = 3, 3
# A monitor or a job lasts: for this long, or for this share of a shorter window.
_LASTING_MS, _LASTING_SHARE = 2 * DAY_MS, 0.8
# What lasts and does not fail is part of the traffic from this share on, whatever it looks like.
_ROUTINE_SHARE = 0.05
_QUERY_MARKS = frozenset("?=&")


@dataclass(frozen=True)
class LoneValues:
    document: Document  # It selects their events. It names clients, so it is never stored.
    events: int
    clients: tuple[str, ...]
    subjects: tuple[str, ...]  # Such as "url's route".


class _Narrow(NamedTuple):
    """The events of one field whose values few clients have."""

    rows: Mask
    condition: Callable[[Mask], ConditionJson]  # One that selects these of them.
    may_be_routine: bool  # A monitor has a route or an agent of its own, but no odd punctuation.
    quiet_routes: Mask | None = None  # The events of routes that hardly anyone asks for.


def find_lone_values(
    selection: FeatureSelection,
    samples: Mapping[str, FieldSample],
    chosen_roles: Roles,
    span_ms: int | None,
    ordinary_clients: Collection[str] = (),
) -> LoneValues | None:
    client = samples.get(selection.roles.client or "")
    if not client or len(client.counts) < _MIN_CLIENTS:
        return None
    failed, lone = _failed_rows(samples, chosen_roles), np.zeros(client.columns.rows, np.bool_)
    rules, clients, subjects = [], dict[str, None](), dict[str, None]()
    for narrow in _narrow_values(selection, samples, client):
        for code in _outstanding(client.codes[narrow.rows]):
            rows, (name,) = narrow.rows & (client.codes == code), client.texts(np.array([code]))
            if name in ordinary_clients or _is_routine(narrow, rows, failed, span_ms):
                continue
            condition = narrow.condition(rows)
            rules.append(
                {"and": [{"field": client.field, "operator": "in", "value": [name]}, condition]}
            )
            lone |= rows
            clients[name] = None
            subjects["'s ".join(filter(None, [condition["field"], condition["of"]]))] = None
    if not rules:
        return None
    document = parse_document({"format": 2, "or": rules})
    return LoneValues(document, int(lone.sum()), tuple(clients), tuple(subjects))


def _outstanding(clients: Indexes) -> list[int]:
    counts = np.bincount(clients[clients >= 0])
    order = np.argsort(-counts, kind="stable")
    usual = counts[order[_MAX_LONE_CLIENTS:]].max(initial=0)
    least = max(MIN_SUPPORT, _LONE_FACTOR * usual)
    return [int(code) for code in order[:_MAX_LONE_CLIENTS] if counts[code] >= least]


def _is_routine(narrow: _Narrow, rows: Mask, failed: Mask, span_ms: int | None) -> bool:
    """Rows are in time order. Failures are never routine."""
    if failed[rows].mean() >= 0.5:
        return False
    if narrow.quiet_routes is not None and narrow.quiet_routes[rows].mean() >= 0.5:
        return True  # A crawler: it finds the pages that the site has.
    first, last = np.flatnonzero(rows)[[0, -1]]
    share = (last - first) / len(rows)
    lasts = share >= _LASTING_SHARE or share * (span_ms or 0) >= _LASTING_MS
    is_plausible = narrow.may_be_routine or rows.mean() >= _ROUTINE_SHARE
    return bool(lasts and is_plausible)


def _failed_rows(samples: Mapping[str, FieldSample], chosen_roles: Roles) -> Mask:
    roles = find_roles(samples.values(), chosen_roles, only=("url", "status", "outcome"))
    columns = next(iter(samples.values())).columns
    outcome = (
        FieldProbe(samples[roles.outcome]) if roles.outcome and roles.outcome in samples else None
    )
    failed = refused_rows(columns.rows, None, outcome)
    if roles.status and roles.status in samples:
        return failed | (columns.as_numbers(roles.status) >= 400)
    return failed


def _narrow_values(
    selection: FeatureSelection, samples: Mapping[str, FieldSample], client: FieldSample
) -> Iterator[_Narrow]:
    for feature in selection.guarded:
        sample = samples[feature.field]
        if feature.field == client.field:
            continue
        if isinstance(feature, CategoricalFeature):
            yield from _narrow_categories(feature, sample, client.codes)
        if number := _guarded_number(feature, sample):
            yield from _narrow_numbers(number, number.read(sample.columns), client.codes)
        if sample.of == "route" or (feature.field == selection.roles.query and selection.route):
            yield from _narrow_marks(sample, client.codes)


def _guarded_number(feature: Feature, sample: FieldSample) -> NumericFeature | None:
    if isinstance(feature, NumericFeature):
        return feature
    return None if recognition.is_numeric(sample) else NumericFeature.from_sample(sample, "length")


def _narrow_categories(
    feature: CategoricalFeature, sample: FieldSample, clients: Indexes
) -> Iterator[_Narrow]:
    is_narrow = _support_from_others(sample.codes, clients, len(sample.counts)) < MIN_SUPPORT
    common = sample.texts(np.flatnonzero(~is_narrow))
    if common and (feature.of == "route" or len(common) <= max_set_size(feature)):
        # In a list, a route that ends like a folder would stand for all under it.
        listed = [text for text in common if not (feature.of and text.endswith(WILDCARD))]
        condition = feature.among("not in", listed)
        rows, is_rare = (
            np.append(each, False)[sample.codes]
            for each in (is_narrow, sample.counts < MIN_SUPPORT)
        )
        yield _Narrow(rows, lambda _: condition, True, is_rare if feature.of == "route" else None)


def _narrow_marks(sample: FieldSample, clients: Indexes) -> Iterator[_Narrow]:
    narrow = {
        mark: rows
        for mark, rows in rows_by_mark(sample.columns, sample.field)
        if mark not in _QUERY_MARKS
        and _support_from_others(np.where(rows, 0, -1), clients, 1)[0] < MIN_SUPPORT
    }

    def condition(chosen: Mask) -> ConditionJson:
        marks = [mark for mark, rows in narrow.items() if (rows & chosen).any()]
        return {"field": sample.field, "of": "punctuation", "operator": "in", "value": marks}

    if narrow:
        yield _Narrow(np.any(list(narrow.values()), axis=0), condition, False)


def _narrow_numbers(feature: NumericFeature, values: Floats, clients: Indexes) -> Iterator[_Narrow]:
    """Those that lie far beyond what several clients reach."""
    is_known = (values != MISSING) & (clients >= 0)
    values, codes = np.where(values == MISSING, np.nan, values), clients[is_known]
    highs, lows = np.full((2, clients.max() + 1), -np.inf)
    np.maximum.at(highs, codes, values[is_known])
    np.maximum.at(lows, codes, -values[is_known])
    if np.count_nonzero(highs > -np.inf) < _MIN_CLIENTS:
        return
    high, low = np.sort(highs)[-FEW_EVENTS], -np.sort(lows)[-FEW_EVENTS]
    # By client, or a busy one would be the median itself.
    median = float(np.median((highs[highs > -np.inf] - lows[highs > -np.inf]) / 2))
    upper, lower = far_out(high, median, low), -far_out(-low, -median, -high)
    lower = max(lower, 0) if low >= 0 else lower
    if np.isfinite([upper, lower]).all():
        yield _Narrow(values > upper, lambda _: feature.compare(">", upper), low == high)
        if feature.reading == "number":
            yield _Narrow(values < lower, lambda _: feature.compare("<", lower), low == high)


def _support_from_others(values: Indexes, clients: Indexes, size: int) -> Indexes:
    """For each value's code, its events less those of the few clients that have most of them."""
    is_known, width = (values >= 0) & (clients >= 0), clients.max() + 1
    pairs, counts = np.unique(values[is_known] * width + clients[is_known], return_counts=True)
    order = np.lexsort((-counts, pairs // width))
    codes, counts = pairs[order] // width, counts[order]
    is_busiest = np.arange(len(codes)) - np.searchsorted(codes, codes) < _MAX_LONE_CLIENTS
    busiest = np.bincount(codes[is_busiest], counts[is_busiest], size).astype(np.int64)
    return np.bincount(values[values >= 0], minlength=size) - busiest
