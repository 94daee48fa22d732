"""Teachers that score a row by its nearest neighbours in several small samples."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats
from rulecast_stream.jit.decorators import kernel
from rulecast_trainer.teachers.feature_space import FeatureSpace
from rulecast_trainer.teachers.trees import Points

# The number of samples, the rows in each, and k.
_DISTANCE_SHAPE = 30, 64, 3
_OUTLIER_FACTOR_SHAPE = 6, 256, 10


class ReferenceSamples(NamedTuple):
    points: Points  # By sample, axis and row; already multiplied by `stretch`.
    stretch: Points  # Standardizes each axis and applies its weight.

    @classmethod
    def draw(cls, points: Points, space: FeatureSpace, count: int, rows: int, seed: int) -> Self:
        random, sigmas = np.random.default_rng(seed), points.std(axis=0, dtype=np.float64)
        stretch = (np.sqrt(space.weights) / np.where(sigmas > 0, sigmas, 1)).astype(np.float32)
        chosen = [random.choice(len(points), min(rows, len(points)), False) for _ in range(count)]
        return cls((points[chosen] * stretch).transpose(0, 2, 1).copy(), stretch)


class KnnDistance(NamedTuple):
    """`knn`: the distance to the third neighbour, averaged over the samples."""

    samples: ReferenceSamples

    @classmethod
    def fit(cls, points: Points, space: FeatureSpace, seed: int) -> Self:
        return cls(ReferenceSamples.draw(points, space, *_DISTANCE_SHAPE[:2], seed))

    def score(self, points: Points) -> Floats:
        points, total = points * self.samples.stretch, np.zeros(len(points))
        for sample in self.samples.points:
            total += _nearest(points, sample, _DISTANCE_SHAPE[2])[0][:, -1]
        return np.log1p(total / len(self.samples.points))


class LocalOutlierFactor(NamedTuple):
    """`lof`: the Local Outlier Factor of Breunig and others, its log averaged over the samples."""

    samples: ReferenceSamples

    @classmethod
    def fit(cls, points: Points, space: FeatureSpace, seed: int) -> Self:
        return cls(ReferenceSamples.draw(points, space, *_OUTLIER_FACTOR_SHAPE[:2], seed))

    def score(self, points: Points) -> Floats:
        points, total = points * self.samples.stretch, np.zeros(len(points))
        neighbours = _OUTLIER_FACTOR_SHAPE[2]
        for sample in self.samples.points:
            distances, indexes = _nearest(sample.T.copy(), sample, neighbours + 1)
            # The floor keeps duplicate rows from having infinite density.
            k_distances = np.maximum(distances[:, -1], 0.1 * distances[:, -1].mean() + 1e-6)
            densities = 1 / np.maximum(distances, k_distances[indexes])[:, 1:].mean(axis=1)
            distances, indexes = _nearest(points, sample, neighbours)
            reachability = np.maximum(distances, k_distances[indexes]).mean(axis=1)
            total += np.log(densities[indexes].mean(axis=1) * reachability)
        return total / len(self.samples.points)


def _nearest(points: Points, sample: Points, count: int) -> tuple[Points, NDArray[np.int32]]:
    """The distances and indexes of each point's `count` nearest sample rows, nearest first."""
    squares = np.full((len(points), count), np.inf, np.float32)
    indexes = np.zeros((len(points), count), np.int32)
    _find_nearest(points, sample, squares, indexes)
    return np.sqrt(squares), indexes


@kernel
def _find_nearest(
    points: Points, sample: Points, squares: Points, indexes: NDArray[np.int32]
) -> None:
    sums = np.empty(sample.shape[1], np.float32)
    last = squares.shape[1] - 1
    for row in range(len(points)):
        for other in range(len(sums)):
            sums[other] = 0
        for axis in range(len(sample)):
            value = points[row, axis]
            for other in range(len(sums)):
                difference = sample[axis, other] - value
                sums[other] += difference * difference
        for other in range(len(sums)):
            if sums[other] < squares[row, last]:
                position = last
                while position > 0 and squares[row, position - 1] > sums[other]:
                    squares[row, position] = squares[row, position - 1]
                    indexes[row, position] = indexes[row, position - 1]
                    position -= 1
                squares[row, position], indexes[row, position] = sums[other], other
