"""Averages and spreads that a few wild values do not move."""

from collections.abc import Callable

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.core.time import HOUR_MS
from rulecast_trainer.forecast.calendar import Times

Spread = Callable[[Floats], float]

# Nine in ten normal errors are smaller than 1.645 standard deviations.
_SHARE, _SHARE_DEVIATIONS = 0.9, 1.645
# And half of them are smaller than 0.6745.
_MEDIAN_DEVIATIONS = 0.6745
_FEWEST_ERRORS = 60


def column_medians(table: Floats) -> Floats:
    """NaN is passed over, and a column with nothing else gives NaN. Far quicker than NumPy's."""
    if not len(table):
        return np.full(table.shape[1], np.nan)
    ordered, counts = np.sort(table, axis=0), np.isfinite(table).sum(axis=0)
    columns = np.arange(table.shape[1])
    medians: Floats = (ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2
    return medians


def median(values: Floats, otherwise: float = 0.0) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else otherwise


def middle_spread(errors: Floats) -> float:
    """The standard deviation, were the errors normal, as their smaller half shows it."""
    return _size_at(errors, 0.5) / _MEDIAN_DEVIATIONS


def spread(errors: Floats) -> float:
    """The same from the tail, which is steadier until an incident fills a tenth of the errors."""
    by_tail = _size_at(errors, _SHARE) / _SHARE_DEVIATIONS
    return min(by_tail, 1.5 * middle_spread(errors)) or by_tail


def _size_at(errors: Floats, share: float) -> float:
    rank = round(share * (len(errors) - 1))
    return float(np.partition(np.abs(errors), rank)[rank])


def wary_spread(errors: Floats) -> float:
    """For errors that still hold the incidents, which can fill much of one time of day."""
    return middle_spread(errors) or spread(errors)


def daily_spread(errors: Floats, clock_ms: Times, at_clock_ms: Times, measure: Spread) -> Floats:
    """The spread of the errors that were made around each time of day."""
    hours = clock_ms // HOUR_MS
    spreads = []
    for hour in range(24):
        distances = np.abs((np.arange(24) - hour + 12) % 24 - 12)[hours]
        enough = np.searchsorted(np.bincount(distances).cumsum(), _FEWEST_ERRORS)
        spreads.append(measure(errors[distances <= max(enough, 1)]))
    followed: Floats = np.interp(at_clock_ms / HOUR_MS, np.arange(24) + 0.5, spreads, period=24)
    return followed
