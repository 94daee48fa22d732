"""Preprocessing for the built-in teachers: robust scaling, imputation, frequency encoding."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.features.encoding import MISSING, CategoricalFeature, Feature, NumericFeature
from rulecast_trainer.teachers.trees import Points

# The arcsinh transform is nearly linear up to this many robust deviations, and logarithmic beyond.
_LINEAR_SPREADS = 2.0
# Rarity is weighted up, because every number has a tail and few categories have rare values.
_RARITY_WEIGHT = 1.5
# Values whose counts are within this ratio are equally common, if they add up to this share.
_ALIKE_RATIO, _COMMON_SHARE = 1.5, 0.1
_LARGEST = 1e150  # Sums and differences of such numbers stay finite.
_NO_AXES = np.empty(0, np.int64)


class FeatureSpace(NamedTuple):
    """One axis for each feature, then one indicator for each pattern of missing values.

    A missing number is imputed with the median, so that an absent object counts once, on its
    indicator, and not once for every field under it.
    """

    centres: Floats
    scales: Floats
    rarities: Floats  # By feature and rank; NaN for numeric features.
    gappy: NDArray[np.int64]  # For each pattern of missing values, a feature that has it.
    weights: Floats  # By axis, so that a rare object's many fields do not dominate.
    # Teachers that were stored by 0.2 lack the arrays that have defaults.
    only_high: NDArray[np.int64] = _NO_AXES  # Values below the median count as the median.
    muted: NDArray[np.int64] = _NO_AXES  # Distances within a range count as that range's start.
    muted_ranges: Points = np.empty((2, 0), np.float32)
    floods: Points = np.empty((0, 0), np.float32)  # These points count as `usual_point`.
    usual_point: Points = np.empty(0, np.float32)

    @classmethod
    def fit(
        cls, features: Sequence[Feature], rows: Floats, ignore_unlisted: Collection[int] = ()
    ) -> "FeatureSpace":
        """In the categories of `ignore_unlisted`, an unlisted value counts as the commonest."""
        categorical = (each for each in features if isinstance(each, CategoricalFeature))
        ranks = max((len(each.ranks) for each in categorical), default=1)
        rarities = np.full((len(features), ranks), np.nan)
        centres, scales = np.zeros(len(features)), np.ones(len(features))
        has_value = rows != MISSING
        patterns: dict[bytes, int] = {}
        for index, feature in enumerate(features):
            values = rows[:, index][has_value[:, index]]
            if isinstance(feature, CategoricalFeature):
                rarities[index] = _rarities(values.astype(np.int64), ranks, feature.ranks[-2])
                if index in ignore_unlisted:
                    rarities[index, feature.ranks[-2]] = rarities[index, 0]
                has_value[:, index] &= rows[:, index] != feature.ranks[-1]
            elif len(values):
                centres[index], scales[index] = _centre_and_scale(values)
                if len(values) < len(rows):
                    patterns.setdefault(np.packbits(has_value[:, index]).tobytes(), index)
        gappy = np.array(list(patterns.values()), np.int64)
        # Each row divides a weight of 1 among the fields that it has.
        shares = 1 / np.maximum(has_value.sum(axis=1), 1)
        weights = np.array([shares[column].sum() for column in has_value.T])
        weights = np.append(weights, weights[gappy])
        weights /= max(weights.max(), 1e-9)
        only_high = [isinstance(each, NumericFeature) and each.only_high for each in features]
        return cls(centres, scales, rarities, gappy, weights, np.flatnonzero(only_high))

    def transform(self, rows: Floats) -> Points:
        width = len(self.centres)
        points = np.empty((len(rows), len(self.weights)), np.float32)
        missing = rows == MISSING
        scaled = (rows.clip(-_LARGEST, _LARGEST) - self.centres) / self.scales
        scaled[missing] = 0
        scaled[:, self.only_high] = scaled[:, self.only_high].clip(0)
        points[:, :width] = np.arcsinh(scaled.clip(-1e30, 1e30).astype(np.float32))
        values, (start, end) = points[:, self.muted], self.muted_ranges
        points[:, self.muted] = np.where(np.abs(values) < end, values.clip(-start, start), values)
        for index in self.category_axes:
            points[:, index] = self.rarities[index, scaled[:, index].astype(np.int64)]
        points[:, width:] = missing[:, self.gappy]
        for flood in self.floods:
            points[(points == flood).all(axis=1)] = self.usual_point
        return points

    @property
    def number_axes(self) -> NDArray[np.int64]:
        return np.flatnonzero(np.isnan(self.rarities[:, 0]))

    @property
    def category_axes(self) -> NDArray[np.int64]:
        return np.flatnonzero(~np.isnan(self.rarities[:, 0]))


def rarity(share: Floats | float) -> Floats:
    """A category value's coordinate, given the share of rows whose value is at least as rare."""
    return -_RARITY_WEIGHT * np.log(share)


def _rarities(ranks: NDArray[np.int64], size: int, unlisted: int) -> Floats:
    counts = np.bincount(ranks, minlength=size)
    at_least_as_rare = counts[::-1].cumsum()[::-1]
    # Of ten equally common values, the one that happens to come last is not rare.
    falling = np.minimum.accumulate(counts)
    with_alike = at_least_as_rare[np.searchsorted(-falling, -_ALIKE_RATIO * falling)]
    is_common = with_alike >= _COMMON_SHARE * len(ranks)
    is_common[unlisted] = False  # Its count is that of many values.
    return rarity((np.where(is_common, with_alike, at_least_as_rare) + 1) / (len(ranks) + 1))


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    """The median, and a scale from the 68% quantile of distances to it: one sigma if normal."""
    values = values[:: len(values) // 20_000 + 1].clip(-_LARGEST, _LARGEST)
    centre = float(np.median(values))
    distances = np.abs(values[values != centre] - centre)
    spread = float(np.quantile(distances, 0.68)) if len(distances) else 1.0
    return centre, _LINEAR_SPREADS * max(spread, 1 / _LARGEST)
