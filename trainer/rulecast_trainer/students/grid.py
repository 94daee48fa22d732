"""Binning: the round thresholds that rules may use, and rules as splits on those bins."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.students.kernels import Bins
from rulecast_trainer.students.thresholds import shortest_between
from rulecast_trainer.students.training_set import Bound, Box

_TOTAL_BINS = 2400
_MIN_BINS, _MAX_BINS = 16, 255


class Split(NamedTuple):
    """One condition: the feature's bin is above `cut`, or else at most `cut`.

    With `listed`, `cut` is unused: the bin is one of those if `above`, or else none of them.
    """

    feature: int
    cut: int
    above: bool
    listed: tuple[int, ...] = ()

    def holds(self, bins: list[int]) -> bool:
        if self.listed:
            return (bins[self.feature] in self.listed) == self.above
        return (bins[self.feature] > self.cut) == self.above


Rule = tuple[Split, ...]


def make_rule(conditions: Iterable[Split]) -> Rule:
    """The conditions in order, less those that a tighter one implies."""
    tightest: dict[tuple[int, bool], Split] = {}
    for condition in sorted(conditions):
        side = condition.feature, condition.above
        if condition.above or side not in tightest:
            tightest[side] = condition
    return tuple(sorted(tightest.values()))


def without(rule: Rule, condition: Split) -> Rule:
    return tuple(other for other in rule if other != condition)


class ThresholdGrid:
    """Each feature's thresholds. A value's bin is the number of thresholds below it."""

    def __init__(self, thresholds: list[Floats]) -> None:
        self.thresholds = thresholds
        self.n_bins = 1 + max(map(len, thresholds))

    @classmethod
    def fit(cls, columns: Floats, sample: Floats) -> "ThresholdGrid":
        """`columns` holds each feature's sorted values; bins follow the quantiles of `sample`."""
        limit = min(_MAX_BINS, max(_MIN_BINS, _TOTAL_BINS // len(columns)))
        pairs = zip(columns, sample.T, strict=True)
        return cls([choose_thresholds(column, sampled, limit) for column, sampled in pairs])

    def bins(self, rows: Floats) -> Bins:
        bins = np.empty(rows.shape, dtype=np.uint8)
        for feature, thresholds in enumerate(self.thresholds):
            bins[:, feature] = np.searchsorted(thresholds, rows[:, feature])
        return bins

    def box(self, rule: Rule, points: int) -> Box:
        sides = {(f, above): float(self.thresholds[f][cut]) for f, cut, above, _ in rule}
        bounds = (
            Bound(feature, sides.get((feature, True)), sides.get((feature, False)))
            for feature in sorted({condition.feature for condition in rule})
        )
        return Box(tuple(bounds), points)


def choose_thresholds(column: Floats, sample: Floats, limit: int) -> Floats:
    """The shortest number between each two adjacent knots, which are values of the column."""
    values = column[np.append(True, column[1:] != column[:-1])]
    knots = values if len(values) <= limit else _knots(values, np.sort(sample), limit)
    return np.array([shortest_between(low, high) for low, high in pairwise(knots.tolist())])


def _knots(values: Floats, sample: Floats, count: int) -> Floats:
    # A frequent value needs a bin to itself, and so does the lowest, which may mean "missing".
    quantiles = _evenly_spaced(sample, count)
    repeated = values.searchsorted(quantiles[1:][quantiles[1:] == quantiles[:-1]])
    adjacent = np.unique(values.take([repeated - 1, repeated, repeated + 1], mode="clip"))
    knots = np.union1d(values[[0, 1, -1]], _evenly_spaced(adjacent, count // 4))
    knots = np.union1d(knots, _evenly_spaced(sample, (count - len(knots)) * 3 // 4))
    return np.union1d(knots, _evenly_spaced(np.setdiff1d(sample, knots), count - len(knots)))


def _evenly_spaced(ordered: Floats, count: int) -> Floats:
    if len(ordered) <= count:
        return ordered
    return ordered[np.linspace(0, len(ordered) - 1, count).round().astype(np.int64)]
