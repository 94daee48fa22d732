"""The logistic loss as a quadratic around one scorecard."""

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.students import kernels
from rulecast_trainer.students.bitmap_index import BitmapIndex
from rulecast_trainer.students.examples import sigmoid
from rulecast_trainer.students.grid import Rule

_LEAST_STIFFNESS = 0.04
_MOST_ROWS = 80_000


class NewtonStep:
    """Each row's pull on its total (the loss's slope) and stiffness (the loss's curvature).

    `pairs` holds them as `pull + 1j * stiffness`, for the rows of `sheet`.
    """

    def __init__(
        self,
        sheet: BitmapIndex,
        totals: Floats,
        targets: Floats,
        weights: Floats,
        random: np.random.Generator,
    ) -> None:
        guesses = sigmoid(totals)
        errors = targets - guesses
        # The second term bounds the step on a row about which the scorecard is sure and wrong.
        stiffness = weights * np.maximum(guesses * (1 - guesses), np.abs(errors) / 3)
        # Rows that are all but settled take part by lot, with their weight raised to match.
        floor = _LEAST_STIFFNESS
        while (chance := np.minimum(1, stiffness / floor)).sum() > _MOST_ROWS:
            floor *= 1.2
        rows = np.flatnonzero(random.random(len(chance)) < chance)
        stiffness = np.maximum(stiffness[rows], floor)
        # Sorted, the 64 rows of a word can share one stiffness, so overlaps need only count bits.
        order = np.argsort(-stiffness.astype(np.float16).view(np.int16), kind="stable")
        rows = rows[order]
        shared = np.maximum.reduceat(stiffness[order], np.arange(0, len(rows), 64))
        self._unit = shared.max(initial=1) / 2**31
        self._word_weights = np.ceil(shared / self._unit).astype(np.uint32)
        self.sheet = BitmapIndex(sheet.cells[rows], sheet.depth)
        pulls = weights[rows] * errors[rows] / chance[rows]
        self.pairs = pulls + 1j * np.repeat(self._word_weights * self._unit, 64)[: len(rows)]

    def replace(self, old: Rule, new: Rule, points: float) -> None:
        """Take into account that `points` have passed from one rule to another."""
        before, after = self.sheet.members(old), self.sheet.members(new)
        for members, change in ((after & ~before, points), (before & ~after, -points)):
            rows = self.sheet.row_numbers(members)
            self.pairs[rows] -= change * self.pairs[rows].imag

    def normal_equations(self, rules: list[Rule]) -> tuple[Floats, Floats]:
        """The stiffness that each two rules share, and the pull on each rule."""
        sets = np.array([self.sheet.members(rule) for rule in rules])
        overlaps = np.empty((len(rules), len(rules)))
        kernels.overlaps(sets, self._word_weights, overlaps)
        pulls = np.ascontiguousarray(self.pairs.real)
        return overlaps * self._unit, np.array([kernels.sum_over(each, pulls) for each in sets])
