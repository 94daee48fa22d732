"""Forecasting a series: extra trees blended with a seasonal profile, or a flat line."""

from dataclasses import dataclass

import numpy as np

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_stream.core.time import DAY_MS, HOUR_MS
from rulecast_trainer.forecast.calendar import Calendar, Times
from rulecast_trainer.forecast.day_table import DayTable
from rulecast_trainer.forecast.robust import hourly_scale, initial_scale, median

FOREST_DAYS = 2  # With fewer, there is no other day to validate a daily cycle on.

_FOREST_WINDOWS = 40
_FOLDS = 3
_TREES_PER_FOLD = 8
_ROWS_PER_LEAF = 3, 5  # The first is for histories of under a thousand windows.
_ROWS_PER_TREE = 10_000
_LEVEL_DAYS = 3  # A median over these days follows a level shift after a day and a half.
_OUTLIER_DEVIATIONS = 4
# The weights of the forest and of the daily profile, in quarters; the flat median has the rest.
_BLENDS = np.array([(forest, day) for forest in range(5) for day in range(5 - forest)]) / 4
_MIN_BLEND_GAIN = 0.05


@dataclass(frozen=True)
class Forecast:
    past: Floats  # Out of fold: for each past window, predicted without its own day.
    future: Floats
    growth: float = 1.0  # The level now, as a multiple of the history's.


def can_fit_forest(times_ms: Times) -> bool:
    return len(times_ms) >= _FOREST_WINDOWS and times_ms[-1] - times_ms[0] >= FOREST_DAYS * DAY_MS


def flat_forecast(values: Floats) -> Forecast:
    level = median(values)
    return Forecast(np.full(len(values), level), np.array([level]))


def forest_forecast(
    times_ms: Times, values: Floats, future_ms: Times, step_ms: int, calendar: Calendar
) -> Forecast:
    """`times_ms` and `future_ms` must both be sorted."""
    known, all_ms = len(values), np.concatenate([times_ms, future_ms])
    profile = DayTable(times_ms, values, step_ms, calendar).profile_at(times_ms)
    factor, offset = _recent_level(times_ms, values, profile, all_ms)
    detrended = (values - offset[:known]) / factor[:known]

    # Outliers are left out of training, so that a past incident is not forecast to recur.
    errors, clock_ms = detrended - profile, calendar.to_local(times_ms)[1]
    limits = _OUTLIER_DEVIATIONS * hourly_scale(errors, clock_ms, clock_ms, initial_scale)
    inliers = np.abs(errors) <= limits

    lagged = DayTable(times_ms, np.where(inliers, detrended, profile), step_ms, calendar)
    features = _features(lagged, times_ms, all_ms, calendar)
    predictions = _cross_val_predict(all_ms, features, detrended, inliers, step_ms, calendar)
    expected = _blend(predictions, detrended) * factor + offset
    return Forecast(expected[:known], expected[known:], factor[-1] / median(factor[:known]))


def _recent_level(
    times_ms: Times, values: Floats, profile: Floats, at_ms: Times
) -> tuple[Floats, Floats]:
    """The trend at each of `at_ms`: a factor on the daily profile, or else an offset from it.

    It is a trailing median. Trees cannot extrapolate, so it is removed before they are fitted.
    """
    knots_ms = np.arange(times_ms[-1] + 1, times_ms[0], -DAY_MS // 4)[::-1]
    ends_ms = np.maximum(knots_ms, times_ms[0] + _LEVEL_DAYS * DAY_MS)
    starts, ends = np.searchsorted(times_ms, [ends_ms - _LEVEL_DAYS * DAY_MS, ends_ms])
    knot_of = np.maximum(np.searchsorted(knots_ms, at_ms, side="right") - 1, 0)

    def trailing_median(residuals: Floats) -> Floats:
        levels = [median(residuals[start:end]) for start, end in zip(starts, ends, strict=True)]
        return np.array(levels)[knot_of]

    if profile.min() > 0 and (factor := 1 + trailing_median(values / profile - 1)).min() > 0:
        return factor, np.zeros(len(at_ms))
    return np.ones(len(at_ms)), trailing_median(values - profile)


def _cross_val_predict(
    all_ms: Times, features: Floats, values: Floats, inliers: Mask, step_ms: int, calendar: Calendar
) -> Floats:
    """Two rows of predictions, the forest's and the daily profile's: past, then future.

    The past is predicted out of fold. Errors are autocorrelated, so folds are whole days.
    """
    known = len(values)
    times_ms, future = all_ms[:known], np.arange(known, len(all_ms))
    hours = features[:, 0] // HOUR_MS + 24 * features[:, 1]
    folds = (times_ms[-1] - times_ms) // DAY_MS % _FOLDS
    predictions, futures = np.full((2, len(all_ms)), median(values)), []
    for fold in range(_FOLDS):
        if (train := inliers & (folds != fold)).any():
            held_out = np.flatnonzero(folds == fold)
            test = np.r_[held_out, future]
            days = DayTable(times_ms[train], values[train], step_ms, calendar)
            profile = days.profile_at(all_ms[test])
            # A forest that saw only the night of a day off would predict night for the whole day.
            is_seen = np.isin(hours[test], hours[:known][train])
            forest = np.where(is_seen, _fit_predict(features, values, train, test, fold), profile)
            predictions[:, held_out] = forest[: len(held_out)], profile[: len(held_out)]
            futures.append(forest[len(held_out) :])
    predictions[0, future] = np.mean(futures, axis=0)
    days = DayTable(times_ms[inliers], values[inliers], step_ms, calendar)
    predictions[1, future] = days.profile_at(all_ms[future])
    return predictions


def _features(days: DayTable, times_ms: Times, all_ms: Times, calendar: Calendar) -> Floats:
    """Time of day and day off; also the weekday and lagged values, given enough history.

    Each lag is at least the horizon, so its value is known when the forecast is made.
    """
    day, clock_ms = calendar.to_local(all_ms)
    days_known = int(times_ms[-1] - times_ms[0]) // DAY_MS
    days_ahead = max(-(-int(all_ms[-1] - times_ms[-1]) // DAY_MS), 1)
    features = [clock_ms, calendar.is_day_off(day), *([calendar.weekdays(day)] * (days_known >= 7))]
    for days_back in (days_ahead, -(-days_ahead // 7) * 7):
        if days_known >= 2 * days_back:  # A lag that most rows lack would only encode their age.
            lag = np.nan_to_num(days.lagged(all_ms, days_back), nan=median(days.table))
            # scikit-learn's trees use float32; ranks keep the order of values that it would merge.
            features.append(np.unique(lag, return_inverse=True)[1])
    return np.column_stack(features)


def _fit_predict(features: Floats, targets: Floats, train: Mask, test: Times, seed: int) -> Floats:
    # The import takes seconds, and neither rules nor a short history need it.
    import sklearn
    from sklearn.ensemble import ExtraTreesRegressor

    rows = np.flatnonzero(train)
    is_large = len(rows) > _ROWS_PER_TREE
    forest = ExtraTreesRegressor(
        _TREES_PER_FOLD,
        min_samples_leaf=_ROWS_PER_LEAF[len(targets) >= 1000],
        bootstrap=is_large,
        max_samples=_ROWS_PER_TREE if is_large else None,
        random_state=seed,
    )
    mean, scale = targets[rows].mean(), targets[rows].std() or 1.0  # Trees ignore tiny variances.
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        forest.fit(features[rows], (targets[rows] - mean) / scale)
        predicted: Floats = forest.predict(features[test]) * scale + mean
    return predicted


def _blend(predictions: Floats, values: Floats) -> Floats:
    """The blend with the least absolute error, or the flat median if none is clearly better.

    The profile keeps sharp edges that a forest blurs. With no cycle, both fit only noise.
    """
    flat = median(values)
    centred = predictions - flat
    # Error beyond the range of all predictions is the same for each blend, and would hide gains.
    targets = (values - flat).clip(min(centred.min(), 0), max(centred.max(), 0))
    errors = [np.abs(blend @ centred[:, : len(values)] - targets).sum() for blend in _BLENDS]
    best = int(np.argmin(errors)) if min(errors) < (1 - _MIN_BLEND_GAIN) * errors[0] else 0
    blended: Floats = flat + _BLENDS[best] @ centred
    return blended
