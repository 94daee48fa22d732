"""The last step: rules that say the same with fewer conditions and shorter numbers."""

from decimal import Decimal

import numpy as np

from rulecast_trainer.students import kernels
from rulecast_trainer.students.bitmap_index import BitmapIndex, pack
from rulecast_trainer.students.grid import Rule, Split, ThresholdGrid, rule_of, without
from rulecast_trainer.students.kernels import Cells
from rulecast_trainer.students.training_set import Flags


def simplify(
    points: dict[Rule, int], threshold: int, cells: Cells, grid: ThresholdGrid
) -> dict[Rule, int]:
    """Simplify as far as no row's verdict changes. Points are positive; a DNF's are all 1."""
    tidier = _Simplifier(points, threshold, BitmapIndex(cells, grid.depth), grid)
    while True:
        before = dict(tidier.points)
        for rule in sorted(before, key=lambda rule: (before[rule], -len(rule))):
            tidier.simplify(rule)
        if tidier.points == before:
            return before


class _Simplifier:
    def __init__(
        self, points: dict[Rule, int], threshold: int, sheet: BitmapIndex, grid: ThresholdGrid
    ) -> None:
        self.points = dict(points)
        self._sheet = sheet
        self._lengths = [[_length(value) for value in each.tolist()] for each in grid.thresholds]
        # How far each row's total is past the threshold: 0 or more for the flagged rows.
        self._margins = sheet.totals(points.items()) - threshold
        self._flagged = pack(self._margins >= 0)
        self._ones = np.ones(len(self._margins), dtype=np.complex128)

    def simplify(self, rule: Rule) -> None:
        points = self.points[rule]
        # Rows within the rule's points of the other verdict must stay on their side of it.
        close = pack((self._margins >= -points) & (self._margins < points))
        needing = self._sheet.members(rule, close & self._flagged)
        if not needing.any():
            self._replace(rule, None)
            return
        for condition in rule:
            others = without(rule, condition)
            barred = self._sheet.members(others, close & ~self._flagged) & ~self._sheet.members(
                rule
            )
            if others and not barred.any():
                self._replace(rule, others)
                return
            lower, upper = (barred, needing) if condition.above else (needing, barred)
            below = self._sheet.sums(lower, self._ones, condition.feature)[0].real
            beyond = self._sheet.sums(upper, self._ones, condition.feature)[0].real
            shortest = self._shortest(condition, (below == below[-1]) & (beyond == 0))
            if shortest != condition:
                self._replace(rule, rule_of((*others, shortest)))
                return

    def _shortest(self, condition: Split, allowed: Flags) -> Split:
        lengths = self._lengths[condition.feature]
        cuts = np.flatnonzero(allowed[: len(lengths)]).tolist()
        return condition._replace(
            cut=min(cuts, key=lambda cut: (lengths[cut], abs(cut - condition.cut)))
        )

    def _replace(self, old: Rule, new: Rule | None) -> None:
        points = self.points.pop(old)
        kernels.add_to(self._sheet.members(old), -float(points), self._margins)
        if new is not None:
            kernels.add_to(self._sheet.members(new), float(points), self._margins)
            self.points[new] = self.points.get(new, 0) + points


def _length(threshold: float) -> int:
    return len(Decimal(repr(threshold)).normalize().as_tuple().digits)
