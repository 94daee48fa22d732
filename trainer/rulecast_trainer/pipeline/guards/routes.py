"""The guard on a URL's route: any that the site does not have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from rulecast_stream.columns.columns import Columns, Floats
from rulecast_stream.columns.secrets import Secrets
from rulecast_trainer.features.encoding import CategoricalFeature, ConditionJson
from rulecast_trainer.features.field_sample import FieldSample, texts_of
from rulecast_trainer.features.known_routes import (
    MAX_ROUTES,
    TOP,
    asset_folders,
    can_name_route,
    covering,
    growing_folders,
    is_renamed_by_deploys,
    spelling_of,
    supported_routes,
    token_folders,
)
from rulecast_trainer.features.support import MIN_SUPPORT
from rulecast_trainer.pipeline.guards.profile import (
    MIN_ROWS_FOR_SET,
    FieldGuard,
    named_if_long,
    rows_meeting,
)
from rulecast_trainer.pipeline.guards.rare_values import NO_VALUES, RareValues, is_burst

_MAX_RARE_ROUTES = 20_000


@dataclass(frozen=True)
class RouteProfile:
    feature: CategoricalFeature
    count: int
    secrets: Secrets
    known: frozenset[str]  # By the sample.
    others: RareValues = NO_VALUES

    @classmethod
    def from_sample(
        cls, feature: CategoricalFeature, sample: FieldSample, support: int, burst_span: float
    ) -> Self | None:
        rows = np.flatnonzero(sample.codes >= 0)
        if len(rows) < MIN_ROWS_FOR_SET:
            return None
        routes = texts_of(sample.columns, sample.field, "route").drop_null()
        everything = RareValues(len(rows), len(rows)).extended(routes, rows.astype(np.float64))
        profile = cls(feature, sample.count, sample.secrets, frozenset(), RareValues(support))
        known = profile._supported(everything, burst_span)
        has_support = partial(profile._has_support, burst_span)
        growing = growing_folders(
            everything.events, has_support, sample.columns.rows / 2, burst_span
        )
        changing = growing | asset_folders(everything.events) | token_folders(sample, known)
        known.update(filter(profile._can_name, changing))
        if TOP in growing or any(map(is_renamed_by_deploys, known)):
            return None
        return replace(profile, known=frozenset(known))

    @property
    def fields(self) -> list[str]:
        return [self.feature.field]

    def emptied(self, support: int) -> Self:
        return replace(self, others=RareValues(support, _MAX_RARE_ROUTES))

    def extended(self, columns: Columns, events: Floats) -> Self:
        rows = np.flatnonzero(rows_meeting([self._condition(set(self.known))], columns))
        routes = texts_of(columns.take(rows, self.fields), self.feature.field, "route")
        return replace(self, others=self.others.extended(routes, events[rows]))

    def merged(self, later: Self) -> Self:
        return replace(self, others=self.others.merged(later.others))

    def guard(self, support: int | None, burst_span: float = 0) -> FieldGuard:
        """A site has many quiet routes, so each needs only the least support."""
        known = self._supported(self.others, burst_span) | self.known
        spellings = set(map(spelling_of, self.known))
        respelled = (route for route in self.others.events if spelling_of(route) in spellings)
        known.update(filter(self._can_name, respelled))
        unknown = [route for route in self.others.events if not covering(route, known)]
        condition = self._condition(known)
        is_usable = 0 < len(condition["value"]) <= MAX_ROUTES and not self.others.are_too_many
        # A common route that cannot be named has more events than were kept to count.
        is_undercounted = any(len(self.others.events[x]) == self.others.size for x in unknown)
        if not is_usable or is_undercounted or (unknown and support is None):
            return FieldGuard()
        return FieldGuard([condition], self.others.events_of(unknown))

    def _supported(self, routes: RareValues, burst_span: float) -> set[str]:
        has_support = partial(self._has_support, burst_span)
        return supported_routes(routes.events, has_support, self._can_name)

    def _has_support(self, burst_span: float, events: Sequence[float]) -> bool:
        return len(events) >= MIN_SUPPORT and not is_burst(events, self.others.size, burst_span)

    def _can_name(self, route: str) -> bool:
        return can_name_route(route, self.feature.field, self.secrets)

    def _condition(self, known: set[str]) -> ConditionJson:
        outermost = [route for route in known if covering(route, known) == route]
        return named_if_long(self.feature.among("not in", outermost), "known routes")
