"""The guard on a number or a length: values far out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from rulecast_stream.columns.columns import Columns, Floats
from rulecast_trainer.features.encoding import MISSING, ConditionJson, NumericFeature
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.rounding import round_up
from rulecast_trainer.features.support import FEW_EVENTS
from rulecast_trainer.pipeline.guards.profile import MIN_ROWS_FOR_SET, FieldGuard, rows_meeting
from rulecast_trainer.students.thresholds import shortest_between

# A limit lies beyond the extreme value by this multiple of its distance from the median.
_MARGIN = 3.0
_ROUNDING = 1.1
# The margin is at most this multiple of the largest value, however wide the range.
_MAX_FACTOR = 100
_MAX_MAGNITUDE = 1e300
# A whole constant from here up may be a build's number or a setting, which a deploy nudges.
_SMALLEST_SERIAL = 10


class Tail(NamedTuple):
    """The largest values above `floor`, in descending order, with their events."""

    floor: float  # The sample supports it.
    values: Floats = np.empty(0)
    events: Floats = np.empty(0)

    def extended(self, values: Floats, events: Floats, size: int) -> "Tail":
        above = values > (self.values[-1] if len(self.values) == size else self.floor)
        if not above.any():
            return self
        values = np.append(self.values, values[above])
        top = np.argsort(-values, kind="stable")[:size]
        return Tail(self.floor, values[top], np.append(self.events, events[above])[top])

    def reached_by(self, events: int, burst_span: float = 0) -> float:
        """The furthest value that so many events reached, not all in one burst."""
        spans = np.maximum.accumulate(self.events) - np.minimum.accumulate(self.events)
        events = max(events, int(np.count_nonzero(spans < burst_span)) + 1)
        return float(self.values[events - 1]) if events <= len(self.values) else self.floor


@dataclass(frozen=True)
class RangeProfile:
    """A number or a length. The lower tail is negated, so that both are handled as upper ones."""

    feature: NumericFeature
    count: int
    is_array: bool
    median: float
    upper: Tail
    lower: Tail
    within: Sequence[ConditionJson] = ()  # Other events are not judged.
    size: int = 0  # The most support that can be asked for.

    @classmethod
    def from_sample(
        cls,
        feature: NumericFeature,
        sample: FieldSample,
        support: int,
        within: Sequence[ConditionJson] = (),
    ) -> Self | None:
        values = _read(feature, within, sample.columns)
        values = values[~np.isnan(values)]
        if not len(values):
            return None
        middle = len(values) // 2
        ranks = [min(support - 1, middle), middle, max(len(values) - support, middle)]
        low, median, high = np.partition(values, ranks)[ranks].tolist()
        return cls(feature, len(values), sample.is_array, median, Tail(high), Tail(-low), within)

    @property
    def fields(self) -> list[str]:
        return [self.feature.field, *(condition["field"] for condition in self.within)]

    def emptied(self, support: int) -> Self:
        upper, lower = Tail(self.upper.floor), Tail(self.lower.floor)
        return replace(self, upper=upper, lower=lower, size=support)

    def extended(self, columns: Columns, events: Floats) -> Self:
        values = _read(self.feature, self.within, columns)
        upper = self.upper.extended(values, events, self.size)
        return replace(self, upper=upper, lower=self.lower.extended(-values, events, self.size))

    def merged(self, later: Self) -> Self:
        upper = self.upper.extended(later.upper.values, later.upper.events, self.size)
        lower = self.lower.extended(later.lower.values, later.lower.events, self.size)
        return replace(self, upper=upper, lower=lower)

    def guard(self, support: int | None, burst_span: float = 0) -> FieldGuard:
        """Without `support`, only a few values that lie far from all others are flagged."""
        support = support if self.count >= MIN_ROWS_FOR_SET else None
        high = self.upper.reached_by(support or _few(self.upper, self.median), burst_span)
        low = -self.lower.reached_by(support or _few(self.lower, -self.median), burst_span)
        if max(high, -low) > _MAX_MAGNITUDE or (low == high and self.count < MIN_ROWS_FOR_SET):
            return FieldGuard()
        spread = high - low
        high = self._extreme(self.upper, self.median, high, spread)
        if self.feature.reading == "length":
            reach = self._reach(high, self.median, spread)
            limit = reach if self.is_array and not spread else round_up(reach, digits=1)
            return self._guard(limit, None)
        stop = 0 if support and low >= 0 else math.inf  # A negative value needs support too.
        low = -self._extreme(self.lower, -self.median, -low, spread, stop)
        if low == high >= _SMALLEST_SERIAL and high.is_integer():
            return self._guard(2 * high, high / 2)
        lower = 0.0 - far_out(-low, -self.median, -high)
        return self._guard(far_out(high, self.median, low), max(lower, 0) if low >= 0 else lower)

    def _extreme(
        self, tail: Tail, median: float, supported: float, spread: float, stop: float = math.inf
    ) -> float:
        """Follow the tail outwards from its supported value, as far as it has no wide gap."""
        # Two steps in all, or a ladder of odd values could lift the limit to any height.
        stop = min(stop, self._reach(self._reach(supported, median, spread), median, spread))
        extreme = supported
        for value in tail.values[tail.values > supported][::-1].tolist():
            if value > min(self._reach(extreme, median, spread), stop):
                break
            extreme = value
        return extreme

    def _reach(self, value: float, median: float, spread: float) -> float:
        reach = value + _MARGIN * (value - median or spread)
        is_fixed_array = self.is_array and not spread
        return (
            reach if self.feature.reading == "number" or is_fixed_array else max(reach, 2 * value)
        )

    def _guard(self, upper: float, lower: float | None) -> FieldGuard:
        conditions = [self.feature.compare(">", upper)]
        events = self.upper.events[self.upper.values > upper].tolist()
        if lower is not None and not self.within:
            conditions.append(self.feature.compare("<", lower))
            events += self.lower.events[self.lower.values > -lower].tolist()
        return FieldGuard(conditions, frozenset(events), self.within)


def _read(feature: NumericFeature, within: Sequence[ConditionJson], columns: Columns) -> Floats:
    values = feature.read(columns)
    values[values == MISSING] = np.nan
    if within:
        values[~rows_meeting(within, columns)] = np.nan
    return values


def _few(tail: Tail, median: float) -> int:
    """Where few values differ from the median at all, the inner half of them sets the scale."""
    differing = len(tail.values) if tail.floor == median else math.inf
    return max(1, int(min(FEW_EVENTS + 1, differing / 2)))


def far_out(high: float, median: float, low: float) -> float:
    """A number with few digits, well above `high`; for a constant, the constant."""
    margin = min(
        _MARGIN * (high - median or high - low), _MAX_FACTOR * (high if high > 0 else -low)
    )
    is_constant = high + margin == high
    return high if is_constant else shortest_between(high + margin, high + _ROUNDING * margin)
