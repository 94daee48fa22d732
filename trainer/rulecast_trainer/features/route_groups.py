"""Grouping routes by how large a number usually is on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes
from rulecast_trainer.features.encoding import CategoricalFeature, NumericFeature
from rulecast_trainer.features.field_sample import FieldSample, Value
from rulecast_trainer.features.known_routes import route_keys
from rulecast_trainer.features.support import MIN_SUPPORT

_HIGH = 0.9  # The quantile by which routes are compared.
_DIFFERENT = 3.0  # Routes within this factor of each other can share a limit.
_MAX_GROUPS = 3
_MIN_RARE_EVENTS = 5


class RouteGroup(NamedTuple):
    routes: Sequence[Value]
    share: float  # Of the events that have the number.


class RoutedNumber(NamedTuple):
    feature: NumericFeature
    route: CategoricalFeature
    groups: Sequence[RouteGroup]  # Ascending. The last also has the share of all other routes.


class RouteGrouper:
    def __init__(self, route: CategoricalFeature, sample: FieldSample) -> None:
        self._route = route
        self._routes, self._keys = route_keys(route, sample)
        self._sample = sample

    def group(self, feature: NumericFeature, sample: FieldSample) -> RoutedNumber | None:
        """None where the routes are alike."""
        values = sample.columns.as_numbers(feature.field)
        rows = np.flatnonzero((self._keys >= 0) & ~np.isnan(values))
        rows = rows[np.argsort(self._keys[rows], kind="stable")]
        keys, starts, counts = np.unique(self._keys[rows], return_index=True, return_counts=True)
        common = counts >= MIN_SUPPORT
        keys, starts, counts = keys[common], starts[common], counts[common]
        by_route = (values[rows[at : at + n]] for at, n in zip(starts, counts, strict=True))
        highs = np.array([np.quantile(each, _HIGH) for each in by_route])
        if not (highs > 0).any():
            return None
        levels = np.log(highs.clip(highs[highs > 0].min(), None))
        parts = _partition(levels, np.sqrt(counts))
        if len(parts) == 1 and self._has_rare_route_above(values, _DIFFERENT * highs.max()):
            parts.append(np.empty(0, np.intp))
        shares = [counts[part].sum() / len(sample.numbers) for part in parts[:-1]]
        groups = [
            RouteGroup([self._routes[key] for key in keys[part]], share)
            for part, share in zip(parts, [*shares, 1 - sum(shares)], strict=True)
        ]
        return RoutedNumber(feature, self._route, groups) if shares else None

    def _has_rare_route_above(self, values: Floats, level: float) -> bool:
        """Such a route is too rare to name, and the highest group needs no names."""
        codes = self._sample.codes[(self._keys < 0) & (values > level)]
        above = np.bincount(codes[codes >= 0], minlength=len(self._sample.counts))
        return bool(((above >= _MIN_RARE_EVENTS) & (2 * above > self._sample.counts)).any())


def _partition(levels: Floats, weights: Floats) -> list[Indexes]:
    """Ascending groups of routes. Each split best lowers how far they lie under their limits."""
    groups = [np.argsort(levels, kind="stable")]
    for _ in range(_MAX_GROUPS - 1):
        splits = [
            (weights[group[:cut]].sum() * (levels[group[-1]] - levels[group[cut - 1]]), index, cut)
            for index, group in enumerate(groups)
            for cut in range(1, len(group))
            if levels[group[-1]] - levels[group[cut - 1]] >= np.log(_DIFFERENT)
        ]
        if splits:
            _, index, cut = max(splits)
            groups[index : index + 1] = np.split(groups[index], [cut])
    return groups
