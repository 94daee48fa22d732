"""Keeping one number, rare category values or identical events from taking the whole budget."""

from collections.abc import Callable

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.teachers.feature_space import FeatureSpace, rarity
from rulecast_trainer.teachers.trees import Points

Score = Callable[[Points], Floats]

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
_RARITY_FACTORS = 1, 0.5, 0.25, 0.1
_MAX_FLOODS, _MIN_FLOOD_ROWS = 8, 20
_MIN_ROWS, _ALERTS = 20_000, 200  # The sample that is judged.


def balance(space: FeatureSpace, rows: Floats, score: Score, rate: float) -> FeatureSpace:
    """The space in which the top `rate` of the scores is shared among the fields."""
    rows = rows[:: max(1, int(len(rows) / max(_MIN_ROWS, _ALERTS / rate)))]
    alerts = round(rate * len(rows))
    if alerts < 2:
        return space
    if len(space.number_axes):
        space = _mute_heavy_tail(space, space.transform(rows), score, rate)
        space = _shrink_rarities(space, rows, score, alerts)
    return _mute_floods(space, space.transform(rows), score, alerts)


def _mute_heavy_tail(
    space: FeatureSpace, points: Points, score: Score, rate: float
) -> FeatureSpace:
    """Mute the near tail of a number that most alerts lie in, as far as others can fill its place.

    Its far tail keeps its scores, so the number's most extreme values are still flagged.
    """
    alerts, numbers = round(rate * len(points)), space.number_axes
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


def _shrink_rarities(space: FeatureSpace, rows: Floats, score: Score, alerts: int) -> FeatureSpace:
    """Move rare values closer, in their order, until far numbers have their share of the alerts."""
    if not len(space.category_axes):
        return space
    is_far = np.abs(space.transform(rows)[:, space.number_axes]).max(axis=1) > _FAR
    wanted = min(round(_FAIR_SHARE * alerts), is_far.sum())
    excess = (space.rarities - rarity(_RARE_SHARE)).clip(0)
    best, most = space, -1
    for factor in _RARITY_FACTORS:
        shrunk = space._replace(rarities=space.rarities - (1 - factor) * excess)
        far = is_far[np.argsort(-score(shrunk.transform(rows)), kind="stable")[:alerts]].sum()
        if far > most:
            best, most = shrunk, far
        if far >= wanted:
            break
    return best


def _mute_floods(space: FeatureSpace, points: Points, score: Score, alerts: int) -> FeatureSpace:
    """Count identical events as ordinary if they are too many to flag, and so block the budget.

    Otherwise the cut would lie above them, and nothing less unusual could be flagged.
    """
    order = np.argsort(-score(points), kind="stable")
    floods: list[Points] = []
    while len(floods) < _MAX_FLOODS and len(order) > alerts:
        is_same = (points == points[order[alerts]]).all(axis=1)[order]
        is_too_many = is_same.sum() > max(_MAX_GROUP_SHARE * alerts, _MIN_FLOOD_ROWS)
        if not is_too_many or is_same.argmax() > alerts / 2 or is_same[-1]:
            break
        floods.append(points[order[alerts]])
        order = order[~is_same]
    return (
        space._replace(floods=np.array(floods), usual_point=points[order[-1]]) if floods else space
    )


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
