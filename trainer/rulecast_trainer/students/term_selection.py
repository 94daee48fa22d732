"""Choosing the terms of a least-squares fit, given only its normal equations.

The first term is the constant. All others get positive coefficients.
"""

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.students.kernels import Integers


class _Elimination:
    """Gaussian elimination on a symmetric matrix and a vector, in an order chosen on the way."""

    def __init__(self, matrix: Floats, vector: Floats) -> None:
        self._matrix = matrix
        self._done = np.empty_like(matrix)
        self._diagonal = matrix.diagonal().copy()
        self.vector = vector.copy()
        self.pivots: list[int] = []

    def worths(self) -> Floats:
        """How much a pivot on each term would change the squared error."""
        return self.vector**2 / np.maximum(self._diagonal, 1e-12)

    def pivot(self, term: int) -> None:
        done = self._done[: len(self.pivots)]
        root = np.sqrt(max(self._diagonal[term], 1e-12))
        column = (self._matrix[term] - done[:, term] @ done) / root
        self.vector -= column * (self.vector[term] / root)
        self._diagonal -= column**2
        self._done[len(self.pivots)] = column
        self.pivots.append(term)


def extend(
    overlaps: Floats, pulls: Floats, costs: Floats, held: int, room: float, price: float
) -> Integers:
    """The first `held` terms, and those others that add most per cost to all chosen before."""
    cross = overlaps[held:, :held]
    explained = cross @ np.linalg.inv(overlaps[:held, :held])
    rest = _Elimination(
        overlaps[held:, held:] - explained @ cross.T, pulls[held:] - explained @ pulls[:held]
    )
    while room > 0 and len(rest.pivots) < len(pulls) - held:
        worths = rest.worths() / costs[held:]
        worths[rest.pivots] = 0
        worths[rest.vector <= 0] = 0
        best = int(worths.argmax())
        if worths[best] <= price:
            break
        rest.pivot(best)
        room -= costs[held + best]
    return np.array([*range(held), *(held + term for term in rest.pivots)])


def prune(
    overlaps: Floats, pulls: Floats, costs: Floats, budget: float, price: float
) -> tuple[Integers, Floats]:
    """Drop the terms least missed per cost, never the first. Return the rest and their fit."""
    inverse = np.linalg.inv(overlaps).astype(np.float64, copy=False)
    fit = _Elimination(inverse, inverse @ pulls)
    excess = costs[1:].sum() - budget
    while True:
        worths = fit.worths() / costs
        worths[fit.vector <= 0] *= -1
        worths[[0, *fit.pivots]] = np.inf
        worst = int(worths.argmin())
        if excess <= 0 and worths[worst] > price:
            kept = np.setdiff1d(np.arange(len(pulls)), fit.pivots)
            return kept, fit.vector[kept]
        fit.pivot(worst)
        excess -= costs[worst]
