"""Keeping one heavy-tailed number, with its near copies, from taking most of the alerts."""

from collections.abc import Callable

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.teachers.feature_space import FeatureSpace, rarity
from rulecast_trainer.teachers.trees import Points

_FAIR_SHARE = 0.4  # Of the alerts.
_ORDINARY_SHARE = 0.9  # Of a number's values, by their distance from the median.
# Another field has something to say with a category's value this rare, or a number this far out.
_RARE_SHARE, _FAR = 0.02, 2.5
# A near copy is this closely correlated with the number, in this share of its own largest values.
_COPY_CORRELATION, _COPY_SHARE = 0.9, 0.02
_MIN_COPY_ROWS = 5
# A group stands apart if its log size falls this far while the rank grows by this factor.
_GAP, _GAP_RANKS = 1.0, 1.2
_MAX_GROUP_SHARE = 1.5  # Of the alerts.
_MIN_ROWS, _ALERTS = 20_000, 200  # The sample that is judged.


def balance(
    space: FeatureSpace, points: Points, score: Callable[[Points], Floats], rate: float
) -> FeatureSpace:
    """Mute the near tail of a number that most alerts lie in, as far as others can fill its place.

    Its far tail keeps its scores, so the number's most extreme values are still flagged.
    """
    points = points[:: max(1, int(len(points) / max(_MIN_ROWS, _ALERTS / rate)))]
    alerts = round(rate * len(points))
    numbers = np.setdiff1d(np.arange(len(space.centres)), space.category_axes)
    if alerts < 2 or not len(numbers):
        return space
    sizes = np.abs(points[:, numbers])
    tail, ordinary = np.quantile(sizes, [1 - rate, min(_ORDINARY_SHARE, 1 - 2 * rate)], axis=0)
    in_tail = sizes > tail
    top = np.argsort(-score(points), kind="stable")[:alerts]
    leader = int(in_tail[top].sum(axis=0).argmax())
    is_copy = np.array([_follows(column, sizes[:, leader]) for column in sizes.T])
    is_copy[leader] = True
    group_size = sizes[:, is_copy].max(axis=1)
    is_notable = (sizes[:, ~is_copy] > _FAR).any(axis=1)
    is_notable |= (points[:, space.category_axes] > rarity(_RARE_SHARE)).any(axis=1)
    quota = max(round(_FAIR_SHARE * alerts), alerts - int(is_notable.sum()))
    if in_tail[top][:, is_copy].any(axis=1).sum() <= quota:
        return space
    far = _start_of_far_tail(np.sort(group_size)[::-1], quota, alerts)
    ranges = np.stack([ordinary[is_copy], np.full(is_copy.sum(), far)]).astype(np.float32)
    return space._replace(muted=numbers[is_copy], muted_ranges=ranges)


def _start_of_far_tail(sizes: Points, quota: int, alerts: int) -> float:
    """The size at rank `quota`, or below a group that stands apart there: that is no heavy tail."""
    ranks = np.arange(quota - 1, round(_MAX_GROUP_SHARE * alerts))
    later = sizes.take(1 + (ranks * _GAP_RANKS).astype(np.int64), mode="clip")
    gaps = np.flatnonzero(sizes[ranks] - later > _GAP)
    return float(later[gaps[0]] + _GAP / 2 if len(gaps) else sizes[quota - 1])


def _follows(sizes: Points, leader: Points) -> bool:
    largest = sizes > np.quantile(sizes, 1 - _COPY_SHARE)
    if largest.sum() < _MIN_COPY_ROWS:
        return False
    (own, shared), (_, leaders) = np.cov(sizes[largest], leader[largest])
    return bool(shared > _COPY_CORRELATION * np.sqrt(own * leaders))
