"""Robust estimates of location, and of scale: the standard deviation, for normal errors."""

from collections.abc import Callable

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.core.time import HOUR_MS
from rulecast_trainer.forecast.calendar import Times

Estimator = Callable[[Floats], float]

# Nine in ten normal errors are smaller than 1.645 standard deviations.
_TAIL_QUANTILE, _NORMAL_TAIL = 0.9, 1.645
# And half of them are smaller than 0.6745.
_NORMAL_MAD = 0.6745
_MIN_ERRORS_PER_HOUR = 60


def column_medians(table: Floats) -> Floats:
    """`np.nanmedian` by column, but far faster. A column of only NaN gives NaN."""
    if not len(table):
        return np.full(table.shape[1], np.nan)
    ordered, counts = np.sort(table, axis=0), np.isfinite(table).sum(axis=0)
    columns = np.arange(table.shape[1])
    medians: Floats = (ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2
    return medians


def median(values: Floats, default: float = 0.0) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else default


def mad_scale(errors: Floats) -> float:
    """The scale from the median absolute error."""
    return _absolute_quantile(errors, 0.5) / _NORMAL_MAD


def tail_scale(errors: Floats) -> float:
    """The scale from the 90% quantile, which varies less, capped in case incidents reach it."""
    by_tail = _absolute_quantile(errors, _TAIL_QUANTILE) / _NORMAL_TAIL
    return min(by_tail, 1.5 * mad_scale(errors)) or by_tail


def _absolute_quantile(errors: Floats, share: float) -> float:
    rank = round(share * (len(errors) - 1))
    return float(np.partition(np.abs(errors), rank)[rank])


def initial_scale(errors: Floats) -> float:
    """For errors that still include incidents: `mad_scale`, unless that is 0."""
    return mad_scale(errors) or tail_scale(errors)


def hourly_scale(
    errors: Floats, clock_ms: Times, at_clock_ms: Times, estimate: Estimator
) -> Floats:
    """The scale at each of `at_clock_ms`, from the errors of the hours around it."""
    hours = clock_ms // HOUR_MS
    scales = []
    for hour in range(24):
        distances = np.abs((np.arange(24) - hour + 12) % 24 - 12)[hours]
        radius = np.searchsorted(np.bincount(distances).cumsum(), _MIN_ERRORS_PER_HOUR)
        scales.append(estimate(errors[distances <= max(radius, 1)]))
    by_time: Floats = np.interp(at_clock_ms / HOUR_MS, np.arange(24) + 0.5, scales, period=24)
    return by_time
