"""Removing rules and conditions, and shortening thresholds, where no verdict changes."""

import numpy as np

from rulecast_stream.columns.columns import Mask
from rulecast_trainer.students import kernels
from rulecast_trainer.students.bitmap_index import BitmapIndex, pack
from rulecast_trainer.students.grid import Rule, Split, ThresholdGrid, make_rule, without
from rulecast_trainer.students.kernels import Bins
from rulecast_trainer.students.thresholds import count_digits


def simplify(
    points: dict[Rule, int], threshold: int, bins: Bins, grid: ThresholdGrid
) -> dict[Rule, int]:
    """Simplify as far as no row's verdict changes. Points are positive; a DNF's are all 1."""
    simplifier = _Simplifier(points, threshold, BitmapIndex(bins, grid.n_bins), grid)
    while True:
        before = dict(simplifier.points)
        for rule in sorted(before, key=lambda rule: (before[rule], -len(rule))):
            simplifier.simplify(rule)
        if simplifier.points == before:
            return before


class _Simplifier:
    def __init__(
        self, points: dict[Rule, int], threshold: int, index: BitmapIndex, grid: ThresholdGrid
    ) -> None:
        self.points = dict(points)
        self._index = index
        self._digits = [list(map(count_digits, each.tolist())) for each in grid.thresholds]
        # How far each row's total is past the threshold: 0 or more for the flagged rows.
        self._margins = index.totals(points.items()) - threshold
        self._flagged = pack(self._margins >= 0)
        self._ones = np.ones(len(self._margins), dtype=np.complex128)

    def simplify(self, rule: Rule) -> None:
        points = self.points[rule]
        # Only these rows can change their verdict if they start or stop matching the rule.
        close = pack((self._margins >= -points) & (self._margins < points))
        must_match = self._index.matches(rule, close & self._flagged)
        if not must_match.any():
            self._replace(rule, None)
            return
        for condition in rule:
            others = without(rule, condition)
            must_miss = self._index.matches(others, close & ~self._flagged)
            must_miss = must_miss & ~self._index.matches(rule)
            if others and not must_miss.any():
                self._replace(rule, others)
                return
            lower, upper = (must_miss, must_match) if condition.above else (must_match, must_miss)
            below = self._index.cumulative_sums(lower, self._ones, condition.feature)[0].real
            beyond = self._index.cumulative_sums(upper, self._ones, condition.feature)[0].real
            shortest = self._shortest(condition, (below == below[-1]) & (beyond == 0))
            if shortest != condition:
                self._replace(rule, make_rule((*others, shortest)))
                return

    def _shortest(self, condition: Split, allowed: Mask) -> Split:
        digits = self._digits[condition.feature]
        cuts = np.flatnonzero(allowed[: len(digits)]).tolist()
        best = min(cuts, key=lambda cut: (digits[cut], abs(cut - condition.cut)))
        return condition._replace(cut=best)

    def _replace(self, old: Rule, new: Rule | None) -> None:
        points = self.points.pop(old)
        kernels.add_to(self._index.matches(old), -float(points), self._margins)
        if new is not None:
            kernels.add_to(self._index.matches(new), float(points), self._margins)
            self.points[new] = self.points.get(new, 0) + points
