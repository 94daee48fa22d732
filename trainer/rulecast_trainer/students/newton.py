"""The quadratic approximation of the logistic loss around the current scorecard."""

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.students import kernels
from rulecast_trainer.students.bitmap_index import BitmapIndex
from rulecast_trainer.students.examples import sigmoid
from rulecast_trainer.students.grid import Rule

_MIN_HESSIAN = 0.04
_MAX_ROWS = 80_000


class NewtonStep:
    """The loss's derivatives with respect to each row's total, on an importance sample of rows.

    `derivatives` holds `-gradient + 1j * hessian` for the rows of `index`.
    """

    def __init__(
        self,
        index: BitmapIndex,
        totals: Floats,
        targets: Floats,
        weights: Floats,
        random: np.random.Generator,
    ) -> None:
        predicted = sigmoid(totals)
        residuals = targets - predicted
        # The second term bounds the step on a row that is confidently misclassified.
        hessians = weights * np.maximum(predicted * (1 - predicted), np.abs(residuals) / 3)
        # Rows with a small Hessian are subsampled, and weighted by their inverse probability.
        floor = _MIN_HESSIAN
        while (chance := np.minimum(1, hessians / floor)).sum() > _MAX_ROWS:
            floor *= 1.2
        rows = np.flatnonzero(random.random(len(chance)) < chance)
        hessians = np.maximum(hessians[rows], floor)
        # Once sorted, a word's 64 rows can share one Hessian, so the Gram matrix only counts bits.
        order = np.argsort(-hessians.astype(np.float16).view(np.int16), kind="stable")
        rows = rows[order]
        word_hessians = np.maximum.reduceat(hessians[order], np.arange(0, len(rows), 64))
        self._unit = word_hessians.max(initial=1) / 2**31
        self._word_weights = np.ceil(word_hessians / self._unit).astype(np.uint32)
        self.index = BitmapIndex(index.bins[rows], index.n_bins)
        descent = weights[rows] * residuals[rows] / chance[rows]
        hessians = np.repeat(self._word_weights * self._unit, 64)[: len(rows)]
        self.derivatives = descent + 1j * hessians

    def move_points(self, old: Rule, new: Rule, points: float) -> None:
        """Update the gradients after `points` have moved from rule `old` to rule `new`."""
        before, after = self.index.matches(old), self.index.matches(new)
        for matched, change in ((after & ~before, points), (before & ~after, -points)):
            rows = self.index.row_numbers(matched)
            self.derivatives[rows] -= change * self.derivatives[rows].imag

    def normal_equations(self, rules: list[Rule]) -> tuple[Floats, Floats]:
        """The Hessian matrix and the negative gradient with respect to the rules' points."""
        bitsets = np.array([self.index.matches(rule) for rule in rules])
        gram = np.empty((len(rules), len(rules)))
        kernels.gram_matrix(bitsets, self._word_weights, gram)
        descent = np.ascontiguousarray(self.derivatives.real)
        return gram * self._unit, np.array([kernels.sum_over(each, descent) for each in bitsets])
