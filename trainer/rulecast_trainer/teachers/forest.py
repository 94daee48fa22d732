"""The default teacher: an Isolation Forest with a penalty for extreme values on one axis."""

from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.teachers.feature_space import FeatureSpace, rarity
from rulecast_trainer.teachers.trees import Points, Trees, average_path_length, grow_trees

TREES = 300
ROWS_PER_TREE = 256

_FIRST_TREES = 32
_RARE_SHARE = 0.05
_MIN_FENCE = 0.9  # After arcsinh: about two robust deviations from the median.
_FENCE_ROWS = 20_000
_FAR_PENALTY = 1.5  # Extra penalty per unit, once a value is more than 1 past its fence.


class Forest(NamedTuple):
    """An Isolation Forest whose path lengths are shortened by a row's largest excess over a fence.

    A tree isolates a value far outside its subsample no faster than the subsample's own extreme.
    """

    trees: Trees
    fences: Floats  # Low and high, for each axis.
    usual_length: Floats  # c(n), which normalizes path lengths.

    @classmethod
    def fit(cls, points: Points, space: FeatureSpace, seed: int) -> "Forest":
        # A tree scores its own rows as more normal than new ones, so it gets at most a quarter.
        rows = min(ROWS_PER_TREE, len(points) // 4)
        trees = grow_trees(points, space.weights, trees=TREES, rows=rows, seed=seed)
        return cls(trees, _fences(points, space), average_path_length(rows))

    def score(self, points: Points) -> Floats:
        low, high = self.fences.astype(np.float32)
        excess = np.maximum(points - high, low - points).max(axis=1).clip(0, None)
        paths = self.trees.mean_path(points) - excess - _FAR_PENALTY * (excess - 1).clip(0, None)
        # Squash lengths under 1 into (0, 1], so that scores stay below 1 and keep their order.
        paths = np.where(paths > 1, paths, 1 / (2 - paths.clip(None, 1)))
        scores: Floats = np.exp2(-paths / self.usual_length)
        return scores


class ScreenedForest(NamedTuple):
    """A two-stage cascade: rows that the first few trees score below `min_score` get -inf."""

    forest: Forest
    screen: Forest
    min_score: float

    @classmethod
    def calibrate(cls, forest: Forest, points: Points) -> "ScreenedForest":
        """The strictest screen that lets all of these points through."""
        trees = forest.trees
        first = trees._replace(roots=trees.roots[:_FIRST_TREES], depths=trees.depths[:_FIRST_TREES])
        screen = forest._replace(trees=first)
        return cls(forest, screen, float(screen.score(points).min()))

    def score(self, points: Points) -> Floats:
        scores, passed = np.full(len(points), -np.inf), self.screen.score(points) >= self.min_score
        scores[passed] = self.forest.score(points[passed])
        return scores


def _fences(points: Points, space: FeatureSpace) -> Floats:
    """By axis: the 90% quantile of each side of a number, or where a category's values get rare."""
    fences = np.array([[-np.inf], [np.inf]]).repeat(points.shape[1], axis=1)
    sample = points[:: len(points) // _FENCE_ROWS + 1]
    for axis in range(len(space.centres)):
        for side, sign in enumerate((-1, 1)):
            distances = sign * sample[:, axis]
            tail = np.quantile(distances[distances > 0], 0.9) if (distances > 0).any() else 0
            fences[side, axis] = sign * max(tail, _MIN_FENCE)
    categories = space.category_axes
    # As in a Bonferroni correction, the share is divided among the features with rare values.
    with_rare_values = (points[:, categories].max(axis=0) > rarity(_RARE_SHARE)).sum()
    fences[1, categories] = rarity(_RARE_SHARE / max(with_rare_values, 1))
    return fences
