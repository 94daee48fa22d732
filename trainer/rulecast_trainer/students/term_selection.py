"""Stepwise selection of the terms of a least-squares fit, given its normal equations.

The first term is the intercept. All others get positive coefficients.
"""

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes


class _Elimination:
    """A Cholesky factorization with caller-chosen pivots, which also reduces a vector."""

    def __init__(self, matrix: Floats, vector: Floats) -> None:
        self._matrix = matrix
        self._factor = np.empty_like(matrix)
        self._diagonal = matrix.diagonal().copy()
        self.vector = vector.copy()
        self.pivots: list[int] = []

    def gains(self) -> Floats:
        """How much a pivot on each term would change the squared error."""
        return self.vector**2 / np.maximum(self._diagonal, 1e-12)

    def pivot(self, term: int) -> None:
        factor = self._factor[: len(self.pivots)]
        root = np.sqrt(max(self._diagonal[term], 1e-12))
        column = (self._matrix[term] - factor[:, term] @ factor) / root
        self.vector -= column * (self.vector[term] / root)
        self._diagonal -= column**2
        self._factor[len(self.pivots)] = column
        self.pivots.append(term)


def select_forward(
    gram: Floats, rhs: Floats, costs: Floats, fixed: int, room: float, penalty: float
) -> Indexes:
    """The first `fixed` terms, then greedily those with the best gain per cost, up to `room`."""
    cross = gram[fixed:, :fixed]
    explained = cross @ np.linalg.inv(gram[:fixed, :fixed])
    rest = _Elimination(
        gram[fixed:, fixed:] - explained @ cross.T, rhs[fixed:] - explained @ rhs[:fixed]
    )
    while room > 0 and len(rest.pivots) < len(rhs) - fixed:
        gains = rest.gains() / costs[fixed:]
        gains[rest.pivots] = 0
        gains[rest.vector <= 0] = 0
        best = int(gains.argmax())
        if gains[best] <= penalty:
            break
        rest.pivot(best)
        room -= costs[fixed + best]
    return np.array([*range(fixed), *(fixed + term for term in rest.pivots)])


def eliminate_backward(
    gram: Floats, rhs: Floats, costs: Floats, budget: float, penalty: float
) -> tuple[Indexes, Floats]:
    """Drop the terms with the least loss per cost. Return the rest and their coefficients."""
    inverse = np.linalg.inv(gram).astype(np.float64, copy=False)
    fit = _Elimination(inverse, inverse @ rhs)
    excess = costs[1:].sum() - budget
    while True:
        losses = fit.gains() / costs
        losses[fit.vector <= 0] *= -1
        losses[[0, *fit.pivots]] = np.inf
        worst = int(losses.argmin())
        if excess <= 0 and losses[worst] > penalty:
            kept = np.setdiff1d(np.arange(len(rhs)), fit.pivots)
            return kept, fit.vector[kept]
        fit.pivot(worst)
        excess -= costs[worst]
