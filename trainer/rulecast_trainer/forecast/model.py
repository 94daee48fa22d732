"""Forecasting a series: a forest where there are days to learn from, else a flat line."""

from dataclasses import dataclass

import numpy as np

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_stream.core.time import DAY_MS, HOUR_MS
from rulecast_trainer.forecast.calendar import Calendar, Times
from rulecast_trainer.forecast.day_table import DayTable
from rulecast_trainer.forecast.robust import daily_spread, median, wary_spread

FOREST_DAYS = 2  # With fewer, there is no other day to try a daily cycle on.

_FOREST_WINDOWS = 40
_FOLDS = 3
_TREES_PER_FOLD = 8
_ROWS_PER_LEAF = 3, 5  # The first is for histories of under a thousand windows.
_ROWS_PER_TREE = 10_000
_LEVEL_DAYS = 3  # A median over these takes a day and a half to accept a new level.
_INCIDENT_DEVIATIONS = 4
# The weights of the forest and of the median day; a flat line has the rest.
_BLENDS = np.array([(forest, day) for forest in range(5) for day in range(5 - forest)]) / 4
_LEAST_GAIN = 0.05


@dataclass(frozen=True)
class Forecast:
    past: Floats  # For each window of the history, from days other than its own.
    future: Floats
    growth: float = 1.0  # The level now, as a multiple of the history's.


def suits_a_forest(times_ms: Times) -> bool:
    return len(times_ms) >= _FOREST_WINDOWS and times_ms[-1] - times_ms[0] >= FOREST_DAYS * DAY_MS


def flat_forecast(values: Floats) -> Forecast:
    level = median(values)
    return Forecast(np.full(len(values), level), np.array([level]))


def forest_forecast(
    times_ms: Times, values: Floats, future_ms: Times, step_ms: int, calendar: Calendar
) -> Forecast:
    """Both lists of times are in order."""
    known, every_ms = len(values), np.concatenate([times_ms, future_ms])
    usual = DayTable(times_ms, values, step_ms, calendar).usual_at(times_ms)
    factor, offset = _recent_level(times_ms, values, usual, every_ms)
    levelled = (values - offset[:known]) / factor[:known]

    # Incidents are not learned from, so that they are not expected again.
    clock_ms = calendar.place(times_ms)[1]
    limits = _INCIDENT_DEVIATIONS * daily_spread(levelled - usual, clock_ms, clock_ms, wary_spread)
    ordinary = np.abs(levelled - usual) <= limits

    lagged = DayTable(times_ms, np.where(ordinary, levelled, usual), step_ms, calendar)
    features = _features(lagged, times_ms, every_ms, calendar)
    predictions = _cross_predict(every_ms, features, levelled, ordinary, step_ms, calendar)
    expected = _blend(predictions, levelled) * factor + offset
    return Forecast(expected[:known], expected[known:], factor[-1] / median(factor[:known]))


def _recent_level(
    times_ms: Times, values: Floats, usual: Floats, at_ms: Times
) -> tuple[Floats, Floats]:
    """A factor and an offset from the usual day to the days that came before each moment.

    Trees cannot follow a trend past what they have seen, so it is taken out before they learn.
    """
    marks_ms = np.arange(times_ms[-1] + 1, times_ms[0], -DAY_MS // 4)[::-1]
    ends_ms = np.maximum(marks_ms, times_ms[0] + _LEVEL_DAYS * DAY_MS)
    starts, ends = np.searchsorted(times_ms, [ends_ms - _LEVEL_DAYS * DAY_MS, ends_ms])
    mark_of = np.maximum(np.searchsorted(marks_ms, at_ms, side="right") - 1, 0)

    def trailing(departures: Floats) -> Floats:
        levels = [median(departures[start:end]) for start, end in zip(starts, ends, strict=True)]
        return np.array(levels)[mark_of]

    if usual.min() > 0 and (factor := 1 + trailing(values / usual - 1)).min() > 0:
        return factor, np.zeros(len(at_ms))
    return np.ones(len(at_ms)), trailing(values - usual)


def _cross_predict(
    every_ms: Times,
    features: Floats,
    values: Floats,
    ordinary: Mask,
    step_ms: int,
    calendar: Calendar,
) -> Floats:
    """What the forest says, and what the median day says, for the past and then the future.

    Neighbouring windows share their errors, so whole days are held out in turn.
    """
    known = len(values)
    times_ms, future = every_ms[:known], np.arange(known, len(every_ms))
    hours = features[:, 0] // HOUR_MS + 24 * features[:, 1]
    folds = (times_ms[-1] - times_ms) // DAY_MS % _FOLDS
    predictions, futures = np.full((2, len(every_ms)), median(values)), []
    for fold in range(_FOLDS):
        if (fitted := ordinary & (folds != fold)).any():
            held_out = np.flatnonzero(folds == fold)
            asked = np.r_[held_out, future]
            usual = DayTable(times_ms[fitted], values[fitted], step_ms, calendar).usual_at(
                every_ms[asked]
            )
            # A forest that has seen only the night of a day off would take all of it for night.
            is_familiar = np.isin(hours[asked], hours[:known][fitted])
            forest = np.where(is_familiar, _forest(features, values, fitted, asked, fold), usual)
            predictions[:, held_out] = forest[: len(held_out)], usual[: len(held_out)]
            futures.append(forest[len(held_out) :])
    predictions[0, future] = np.mean(futures, axis=0)
    days = DayTable(times_ms[ordinary], values[ordinary], step_ms, calendar)
    predictions[1, future] = days.usual_at(every_ms[future])
    return predictions


def _features(days: DayTable, times_ms: Times, every_ms: Times, calendar: Calendar) -> Floats:
    """The time of day, whether the day is off, and what else the history is long enough for.

    The lags reach back past the whole horizon, so each is known when the forecast is made.
    """
    day, clock_ms = calendar.place(every_ms)
    days_known = int(times_ms[-1] - times_ms[0]) // DAY_MS
    days_ahead = max(-(-int(every_ms[-1] - times_ms[-1]) // DAY_MS), 1)
    features = [clock_ms, calendar.are_off(day), *([calendar.weekdays(day)] * (days_known >= 7))]
    for days_back in (days_ahead, -(-days_ahead // 7) * 7):
        if days_known >= 2 * days_back:  # A lag that most rows lack would only mark them as old.
            lag = np.nan_to_num(days.earlier(every_ms, days_back), nan=median(days.table))
            # Trees read 32-bit floats, which keep the order of any values only as ranks.
            features.append(np.unique(lag, return_inverse=True)[1])
    return np.column_stack(features)


def _forest(features: Floats, targets: Floats, fitted: Mask, asked: Times, seed: int) -> Floats:
    # It takes seconds to load, and neither rules nor a short history need it.
    import sklearn
    from sklearn.ensemble import ExtraTreesRegressor

    rows = np.flatnonzero(fitted)
    is_large = len(rows) > _ROWS_PER_TREE
    forest = ExtraTreesRegressor(
        _TREES_PER_FOLD,
        min_samples_leaf=_ROWS_PER_LEAF[len(targets) >= 1000],
        bootstrap=is_large,
        max_samples=_ROWS_PER_TREE if is_large else None,
        random_state=seed,
    )
    middle, scale = targets[rows].mean(), targets[rows].std() or 1.0  # Trees ignore tiny variances.
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        forest.fit(features[rows], (targets[rows] - middle) / scale)
        predicted: Floats = forest.predict(features[asked]) * scale + middle
    return predicted


def _blend(predictions: Floats, values: Floats) -> Floats:
    """The mix that did best on held-out days.

    The median day keeps sharp edges that a forest blurs. With no cycle, both learn only noise.
    """
    flat = median(values)
    swings = predictions - flat
    # Whatever lies beyond every forecast costs each mix the same, and would drown their gains.
    wanted = (values - flat).clip(min(swings.min(), 0), max(swings.max(), 0))
    errors = [np.abs(blend @ swings[:, : len(values)] - wanted).sum() for blend in _BLENDS]
    best = int(np.argmin(errors)) if min(errors) < (1 - _LEAST_GAIN) * errors[0] else 0
    blended: Floats = flat + _BLENDS[best] @ swings
    return blended
