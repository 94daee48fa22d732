"""The default teacher: an Isolation Forest that also notices what stands out on one axis."""

from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.teachers.feature_space import FeatureSpace, rarity
from rulecast_trainer.teachers.trees import Points, Trees, grow_trees, usual_path

TREES = 300
ROWS_PER_TREE = 256

_FEW_TREES = 32
_RARE_SHARE = 0.05
_NEAREST_FENCE = 0.9  # About two spreads from the median.
_FENCE_ROWS = 20_000
_STEEPER = 1.5  # Further steps for each unit past the first, where ordinary tails end.


class Forest(NamedTuple):
    """A tree cannot tell a value rarer or further out than its few rows from their extreme.

    So a row's path is shortened by how far it is past the fence of any one axis.
    """

    trees: Trees
    fences: Floats  # Low and high, for each axis.
    usual_length: Floats

    @classmethod
    def fit(cls, points: Points, space: FeatureSpace, seed: int) -> "Forest":
        # A tree treats its own rows more kindly than new ones, so it gets only a small part of all.
        rows = min(ROWS_PER_TREE, len(points) // 4)
        trees = grow_trees(points, space.weights, trees=TREES, rows=rows, seed=seed)
        return cls(trees, _fences(points, space), usual_path(rows))

    def score(self, points: Points) -> Floats:
        low, high = self.fences.astype(np.float32)
        beyond = np.maximum(points - high, low - points).max(axis=1).clip(0, None)
        paths = self.trees.mean_path(points) - beyond - _STEEPER * (beyond - 1).clip(0, None)
        # Paths stay positive and in order, so scores stay under 1 and do not tie there.
        paths = np.where(paths > 1, paths, 1 / (2 - paths.clip(None, 1)))
        scores: Floats = np.exp2(-paths / self.usual_length)
        return scores


class ScreenedForest(NamedTuple):
    """For a search among many rows: those that a few trees find plainly ordinary score -inf."""

    forest: Forest
    few: Forest
    least: float

    @classmethod
    def passing(cls, forest: Forest, points: Points) -> "ScreenedForest":
        """The strictest screen that lets all of these points through."""
        trees = forest.trees
        first = trees._replace(roots=trees.roots[:_FEW_TREES], depths=trees.depths[:_FEW_TREES])
        few = forest._replace(trees=first)
        return cls(forest, few, float(few.score(points).min()))

    def score(self, points: Points) -> Floats:
        scores, passed = np.full(len(points), -np.inf), self.few.score(points) >= self.least
        scores[passed] = self.forest.score(points[passed])
        return scores


def _fences(points: Points, space: FeatureSpace) -> Floats:
    """Past the fences lie a number's far tails, and a category's rare values."""
    fences = np.array([[-np.inf], [np.inf]]).repeat(points.shape[1], axis=1)
    spaced = points[:: len(points) // _FENCE_ROWS + 1]
    for axis in range(len(space.centres)):
        for side, sign in enumerate((-1, 1)):
            distances = sign * spaced[:, axis]
            tail = np.quantile(distances[distances > 0], 0.9) if (distances > 0).any() else 0
            fences[side, axis] = sign * max(tail, _NEAREST_FENCE)
    categories = space.categories
    # The more categories have rare values, the rarer one must be to count.
    with_rare_values = (points[:, categories].max(axis=0) > rarity(_RARE_SHARE)).sum()
    fences[1, categories] = rarity(_RARE_SHARE / max(with_rare_values, 1))
    return fences
