"""Synthetic rows near the teacher's cut, made by crossover and mutation of real rows."""

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats, Indexes
from rulecast_trainer.students.training_set import TrainingSet

_MAX_PARENTS = 5000
_NEIGHBOURS = 30
# A row's weight halves at a rank of this many times the flagged rows, or at the minimum rank.
_HALF_WEIGHT_FACTOR = 3
_MIN_HALF_WEIGHT_RANK = 100
_MUTATION_RATE = 0.4


def rank_weights(data: TrainingSet) -> Floats:
    """Sampling weights: about 1 for the flagged rows, and falling with the cube of the rank."""
    ranks = np.empty(len(data.scores))
    ranks[np.argsort(-data.scores, kind="stable")] = np.arange(len(ranks))
    half_weight_rank = max(_HALF_WEIGHT_FACTOR * int(data.flagged.sum()), _MIN_HALF_WEIGHT_RANK)
    return 1 / (1 + (ranks / half_weight_rank) ** 3)


class SyntheticSampler:
    """Uniform crossover of a high-scoring base row with a donor, usually a near neighbour.

    Some rows are mutated too: each value shifts by up to half the two parents' difference in rank.
    """

    def __init__(self, data: TrainingSet, columns: Floats, random: np.random.Generator) -> None:
        """`columns` holds each feature's sorted values."""
        self._random = random
        self._columns = columns
        weights = rank_weights(data)
        chance = np.minimum(1, weights * _MAX_PARENTS / weights.sum())
        chosen = np.flatnonzero(random.random(len(weights)) < chance)
        shares = weights[chosen] / chance[chosen]
        self._shares = shares / shares.sum()
        parents = data.rows[chosen].T
        # Values are kept as ranks in their sorted column, so that a mutation gives a real value.
        self._ranks = _ranks(parents, columns)
        # Neighbours are found by quantiles, which neither units nor heavy tails distort.
        quantiles = _ranks(parents, np.sort(parents)).T / len(chosen)
        self._neighbours = _nearest(quantiles.astype(np.float32))

    def sample(self, count: int, distant_share: float) -> Floats:
        """`count` rows. For `distant_share` of them the donor is any parent, not a neighbour."""
        random = self._random
        bases = random.choice(len(self._shares), count, p=self._shares)
        nth = (random.random(count) ** 2 * self._neighbours.shape[1]).astype(np.int64)
        donors = np.where(
            random.random(count) < distant_share,
            random.integers(len(self._shares), size=count),
            self._neighbours[bases, nth],
        )
        crossover_rate = random.uniform(0.1, 0.5, count).astype(np.float32)
        mutated = random.random(count) < _MUTATION_RATE
        rows = np.empty((len(self._columns), count))
        for column, ranks, values in zip(self._columns, self._ranks, rows, strict=True):
            base, donor = ranks[bases], ranks[donors]
            pick, shift = random.random((2, count), dtype=np.float32)
            rank = np.where(pick < crossover_rate, donor, base)
            rank += (mutated * (shift - 0.5) * (donor - base)).round().astype(np.int32)
            column.take(rank, mode="clip", out=values)
        return np.ascontiguousarray(rows.T)


def _ranks(features: Floats, columns: Floats) -> NDArray[np.int32]:
    """Each value's index in its sorted column; among equal values, the middle one."""
    ranks = [
        (column.searchsorted(values, "left") + column.searchsorted(values, "right") - 1) // 2
        for values, column in zip(features, columns, strict=True)
    ]
    return np.array(ranks, dtype=np.int32)


def _nearest(positions: NDArray[np.float32]) -> Indexes:
    """The indexes of each row's nearest neighbours, nearest first, without the row itself."""
    keep = min(_NEIGHBOURS + 1, len(positions))
    squared_norms = (positions**2).sum(axis=1)
    nearest = []
    for start in range(0, len(positions), 256):
        distances = squared_norms - 2 * positions[start : start + 256] @ positions.T
        closest = np.argpartition(distances, keep - 1)[:, :keep]
        order = np.argsort(np.take_along_axis(distances, closest, axis=1), kind="stable")
        nearest.append(np.take_along_axis(closest, order, axis=1))
    return np.concatenate(nearest)[:, min(1, keep - 1) :]
