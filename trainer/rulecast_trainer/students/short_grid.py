"""The conditions that short rules may use, and what each costs a reader."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.students.grid import Rule, Split, ThresholdGrid, choose_thresholds, make_rule
from rulecast_trainer.students.kernels import Bins
from rulecast_trainer.students.thresholds import count_digits
from rulecast_trainer.students.training_set import Bound, Box, ValueList

MAX_CONDITIONS = 3
MAX_LISTED, MAX_EXCLUDED = 6, 3  # Values after `in`, and after `not in`.

_BINS = 64
_MAX_PREVIOUS_THRESHOLDS = 128  # A bin is one byte.
# A plain condition costs 1. These are added for each further digit, each further value after `in`,
# and each value after `not in`.
_DIGIT_COST, _LISTED_COST, _EXCLUDED_COST = 0.25, 0.15, 0.4


class FeatureLimits(NamedTuple):
    nameable: tuple[int, ...] | None = None  # For a category, the ranks that a list may hold.
    only_high: bool = False  # For a number: no rule may flag it for being low.


def is_short(box: Box) -> bool:
    lists = (each for each in box.bounds if isinstance(each, ValueList))
    return box.conditions <= MAX_CONDITIONS and all(
        len(each.ranks) <= (MAX_EXCLUDED if each.is_negated else MAX_LISTED) for each in lists
    )


class ShortGrid:
    """Round thresholds for numbers. A category's bin n > 0 is one value, and bin 0 all others.

    `costs[above, feature, cut]` is infinite for a condition that is not allowed. For a category,
    `cut + 1` is the length of the list.
    """

    def __init__(
        self, rows: Floats, top_rows: Floats, limits: Sequence[FeatureLimits], boxes: Sequence[Box]
    ) -> None:
        """Bins are finest among `top_rows`, and can express the previous rules, `boxes`."""
        self._ranks: dict[int, list[int]] = {}
        thresholds = []
        for feature, (nameable, _) in enumerate(limits):
            bounds = [each for box in boxes for each in box.bounds if each.feature == feature]
            if nameable is None:
                thresholds.append(_thresholds(rows[:, feature], top_rows[:, feature], bounds))
            else:
                self._ranks[feature] = _ranks(nameable, top_rows[:, feature], bounds)
                thresholds.append(np.empty(0))
        self._numbers = ThresholdGrid(thresholds)
        self.is_category = np.array([each.nameable is not None for each in limits])
        self.n_bins = max(
            2, self._numbers.n_bins, *(len(each) + 1 for each in self._ranks.values())
        )
        self.costs = np.full((2, len(limits), self.n_bins - 1), np.inf)
        for feature, each in enumerate(thresholds):
            digits = np.array([count_digits(threshold) for threshold in each.tolist()])
            self.costs[:, feature, : len(each)] = 1 + _DIGIT_COST * (digits - 1).clip(0)
            if limits[feature].only_high:
                self.costs[0, feature, np.flatnonzero(each > -np.inf)] = np.inf
        for feature, ranks in self._ranks.items():
            listed, excluded = (
                np.arange(len(ranks))[:MAX_LISTED],
                np.arange(len(ranks))[:MAX_EXCLUDED],
            )
            self.costs[1, feature, listed] = 1 + _LISTED_COST * listed
            self.costs[0, feature, excluded] = 1 + _EXCLUDED_COST * (excluded + 1)

    def bins(self, rows: Floats) -> Bins:
        bins = self._numbers.bins(rows)
        for feature, ranks in self._ranks.items():
            for number, rank in enumerate(ranks, 1):
                bins[rows[:, feature] == rank, feature] = number
        return bins

    def cost(self, rule: Rule) -> float:
        return sum(
            float(self.costs[int(above), feature, len(listed) - 1 if listed else cut])
            for feature, cut, above, listed in rule
        )

    def box(self, rule: Rule) -> Box:
        bounds = self._numbers.box(tuple(each for each in rule if not each.listed), 0).bounds
        lists = (
            ValueList(feature, tuple(self._ranks[feature][n - 1] for n in listed), not above)
            for feature, _, above, listed in rule
            if listed
        )
        return Box((*lists, *bounds))

    def rule(self, box: Box) -> Rule | None:
        """The inverse of `box`; None if the grid lacks one of its values."""
        splits = []
        try:
            for bound in box.bounds:
                feature = bound.feature
                if isinstance(bound, ValueList):
                    listed = sorted(self._ranks[feature].index(rank) + 1 for rank in bound.ranks)
                    splits.append(Split(feature, 0, not bound.is_negated, tuple(listed)))
                    continue
                thresholds = self._numbers.thresholds[feature].tolist()
                for above, limit in (True, bound.above), (False, bound.at_most):
                    if limit is not None:
                        splits.append(Split(feature, thresholds.index(limit), above))
        except ValueError:
            return None
        return make_rule(splits)


def _thresholds(values: Floats, top_values: Floats, bounds: Sequence[Bound | ValueList]) -> Floats:
    sides = [(each.above, each.at_most) for each in bounds if isinstance(each, Bound)]
    previous = [limit for pair in sides for limit in pair if limit is not None]
    chosen = choose_thresholds(np.sort(values), top_values, _BINS)
    return np.union1d(chosen, previous[:_MAX_PREVIOUS_THRESHOLDS])


def _ranks(
    nameable: Sequence[int], top_values: Floats, bounds: Sequence[Bound | ValueList]
) -> list[int]:
    """The values worth a bin: the commonest, those of previous rules, then those of top rows."""
    previous = [rank for each in bounds if isinstance(each, ValueList) for rank in each.ranks]
    by_count = sorted(nameable, key=lambda rank: -np.count_nonzero(top_values == rank))
    return list(dict.fromkeys([*sorted(nameable)[:MAX_EXCLUDED], *previous, *by_count]))[:_BINS]
