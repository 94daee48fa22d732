"""Teachers that judge a row by its nearest neighbours in several small samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats
from rulecast_stream.jit.decorators import kernel
from rulecast_trainer.teachers.feature_space import FeatureSpace
from rulecast_trainer.teachers.trees import Points

# Samples, the rows in each, and the neighbours that count.
_DISTANCE_SHAPE = 30, 64, 3
_OUTLIER_FACTOR_SHAPE = 6, 256, 10


class ReferenceSamples(NamedTuple):
    points: Points  # By sample, axis and row; already stretched.
    stretch: Points  # Gives each axis the same spread, times its weight.

    @classmethod
    def draw(
        cls, points: Points, space: FeatureSpace, count: int, rows: int, seed: int
    ) -> "ReferenceSamples":
        random, spreads = np.random.default_rng(seed), points.std(axis=0, dtype=np.float64)
        stretch = (np.sqrt(space.weights) / np.where(spreads > 0, spreads, 1)).astype(np.float32)
        chosen = [random.choice(len(points), min(rows, len(points)), False) for _ in range(count)]
        return cls((points[chosen] * stretch).transpose(0, 2, 1).copy(), stretch)


class KnnDistance(NamedTuple):
    """`knn`: the distance to the third neighbour, averaged over the samples."""

    samples: ReferenceSamples

    @classmethod
    def fit(cls, points: Points, space: FeatureSpace, seed: int) -> "KnnDistance":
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
    def fit(cls, points: Points, space: FeatureSpace, seed: int) -> "LocalOutlierFactor":
        return cls(ReferenceSamples.draw(points, space, *_OUTLIER_FACTOR_SHAPE[:2], seed))

    def score(self, points: Points) -> Floats:
        points, total = points * self.samples.stretch, np.zeros(len(points))
        neighbours = _OUTLIER_FACTOR_SHAPE[2]
        for sample in self.samples.points:
            distances, found = _nearest(sample.T.copy(), sample, neighbours + 1)
            # Repeated rows would be infinitely dense, and anything near them infinitely odd.
            radii = np.maximum(distances[:, -1], 0.1 * distances[:, -1].mean() + 1e-6)
            densities = 1 / np.maximum(distances, radii[found])[:, 1:].mean(axis=1)
            distances, found = _nearest(points, sample, neighbours)
            reach = np.maximum(distances, radii[found]).mean(axis=1)
            total += np.log(densities[found].mean(axis=1) * reach)
        return total / len(self.samples.points)


def _nearest(points: Points, sample: Points, count: int) -> tuple[Points, NDArray[np.int32]]:
    """The distances to each point's nearest rows of the sample, in order, and which they are."""
    squares = np.full((len(points), count), np.inf, np.float32)
    found = np.zeros((len(points), count), np.int32)
    _find_nearest(points, sample, squares, found)
    return np.sqrt(squares), found


@kernel
def _find_nearest(
    points: Points, sample: Points, squares: Points, found: NDArray[np.int32]
) -> None:
    sums = np.empty(sample.shape[1], np.float32)
    last = squares.shape[1] - 1
    for row in range(len(points)):
        for other in range(len(sums)):
            sums[other] = 0
        for axis in range(len(sample)):
            value = points[row, axis]
            for other in range(len(sums)):
                step = sample[axis, other] - value
                sums[other] += step * step
        for other in range(len(sums)):
            if sums[other] < squares[row, last]:
                place = last
                while place > 0 and squares[row, place - 1] > sums[other]:
                    squares[row, place] = squares[row, place - 1]
                    found[row, place] = found[row, place - 1]
                    place -= 1
                squares[row, place], found[row, place] = sums[other], other
