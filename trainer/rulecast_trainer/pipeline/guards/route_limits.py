"""Upper limits for a number that differs by route, one for each group of routes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.route_groups import RoutedNumber
from rulecast_trainer.pipeline.guards.profile import FieldGuard
from rulecast_trainer.pipeline.guards.ranges import RangeProfile
from rulecast_trainer.students.thresholds import shortest_between

NUMBER_SHARE = 0.25  # Of the budget, for all the limits on one number.

_ROUNDING = 1.07
# Where the budget allows a group no alert at all, its limit is this multiple of its largest value.
_PAST_LARGEST = 1.5


@dataclass(frozen=True)
class RouteLimit(RangeProfile):
    budget_share: float = 0

    def lowered(self, guard: FieldGuard, alerts: int) -> FieldGuard:
        """The far-out guard, with its upper limit moved in to flag about this many events."""
        values = self.upper.values
        reached = self.upper.reached_by(max(alerts, 1)) * (1 if alerts else _PAST_LARGEST)
        limit = shortest_between(reached, reached * _ROUNDING)
        if not guard.conditions or not 0 < limit < guard.conditions[0]["value"]:
            return guard
        return guard._replace(
            conditions=[self.feature.compare(">", limit), *guard.conditions[1:]],
            events=guard.events.union(self.upper.events[values > limit].tolist()),
        )


def route_limits(number: RoutedNumber, sample: FieldSample, support: int) -> Iterator[RouteLimit]:
    """The highest group's limit holds for every route, so it also covers those never seen."""
    for group in number.groups:
        within = [] if group is number.groups[-1] else [number.route.among("in", group.routes)]
        if profile := RouteLimit.from_sample(number.feature, sample, support, within):
            yield replace(profile, budget_share=NUMBER_SHARE * group.share)
