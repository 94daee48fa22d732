"""Rows that could have occurred near the teacher's cut, for the teacher to judge."""

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.students.kernels import Integers
from rulecast_trainer.students.training_set import TrainingSet

_MOST_PARENTS = 5000
_NEIGHBOURS = 30
# Parents come mostly from this many times the flagged rows, and from at least so many rows.
_REACH = 3
_LEAST_REACH = 100
_NUDGED = 0.4


def nearness(lesson: TrainingSet) -> Floats:
    """About 1 for the flagged rows, falling off with a row's rank below the cut."""
    ranks = np.empty(len(lesson.scores))
    ranks[np.argsort(-lesson.scores, kind="stable")] = np.arange(len(ranks))
    reach = max(_REACH * int(lesson.flagged.sum()), _LEAST_REACH)
    return 1 / (1 + (ranks / reach) ** 3)


class SyntheticSampler:
    """Mixes the fields of a high-scoring row with a neighbour's, and nudges some of them."""

    def __init__(self, lesson: TrainingSet, columns: Floats, random: np.random.Generator) -> None:
        """`columns` holds each feature's sorted values."""
        self._random = random
        self._columns = columns
        near = nearness(lesson)
        chance = np.minimum(1, near * _MOST_PARENTS / near.sum())
        chosen = np.flatnonzero(random.random(len(near)) < chance)
        shares = near[chosen] / chance[chosen]
        self._shares = shares / shares.sum()
        parents = lesson.rows[chosen].T
        # A value is kept as its place in the sorted column, so that a nudge lands on a real value.
        self._places = _places(parents, columns)
        # Ranks are a scale that neither units nor heavy tails distort.
        ranks = _places(parents, np.sort(parents)).T / len(chosen)
        self._neighbours = _nearest(ranks.astype(np.float32))

    def breed(self, count: int, strangers: float) -> Floats:
        """New rows, of which the share `strangers` have any parent for a father."""
        random = self._random
        mothers = random.choice(len(self._shares), count, p=self._shares)
        nth = (random.random(count) ** 2 * self._neighbours.shape[1]).astype(np.int64)
        fathers = np.where(
            random.random(count) < strangers,
            random.integers(len(self._shares), size=count),
            self._neighbours[mothers, nth],
        )
        fathers_share = random.uniform(0.1, 0.5, count).astype(np.float32)
        nudged = random.random(count) < _NUDGED
        rows = np.empty((len(self._columns), count))
        for column, places, values in zip(self._columns, self._places, rows, strict=True):
            mother, father = places[mothers], places[fathers]
            whose, how_far = random.random((2, count), dtype=np.float32)
            place = np.where(whose < fathers_share, father, mother)
            place += (nudged * (how_far - 0.5) * (father - mother)).round().astype(np.int32)
            column.take(place, mode="clip", out=values)
        return np.ascontiguousarray(rows.T)


def _places(features: Floats, columns: Floats) -> NDArray[np.int32]:
    """Where each value lies in its sorted column: in the middle of its equals."""
    places = [
        (column.searchsorted(values, "left") + column.searchsorted(values, "right") - 1) // 2
        for values, column in zip(features, columns, strict=True)
    ]
    return np.array(places, dtype=np.int32)


def _nearest(positions: NDArray[np.float32]) -> Integers:
    """Each row's nearest others, nearest first."""
    keep = min(_NEIGHBOURS + 1, len(positions))
    lengths = (positions**2).sum(axis=1)
    nearest = []
    for start in range(0, len(positions), 256):
        distances = lengths - 2 * positions[start : start + 256] @ positions.T
        near = np.argpartition(distances, keep - 1)[:, :keep]
        order = np.argsort(np.take_along_axis(distances, near, axis=1), kind="stable")
        nearest.append(np.take_along_axis(near, order, axis=1))
    return np.concatenate(nearest)[:, min(1, keep - 1) :]
