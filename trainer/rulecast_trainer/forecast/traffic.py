"""How many events a window usually has, and how long a series is ever silent."""

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.core.time import HOUR_MS
from rulecast_stream.detectors.bands.document import REFERENCE_K
from rulecast_trainer.forecast.calendar import Calendar, Times
from rulecast_trainer.forecast.day_table import DayTable
from rulecast_trainer.forecast.peaks import ordinary_reach

# Where 15 independent events are expected, none is as rare as 5 deviations.
_FEWEST_MISSED = 15
_LULL_MARGIN = 2


def usual_traffic(
    times_ms: Times, events: Times, at_ms: Times, interval_ms: int, calendar: Calendar | None
) -> Floats:
    """By the hour, so that rare events still have a rate. With no calendar, one rate for all."""
    if calendar is None:
        return np.full(len(at_ms), events.mean())
    days = DayTable(times_ms, events.astype(np.float64), max(HOUR_MS, interval_ms), calendar)
    return days.usual_at(at_ms)


def learn_lull(events: Times, traffic: Floats) -> float:
    """`BandDocument.lull`: events that come in bursts leave longer silences than chance would."""
    is_empty = events == 0
    missed = np.bincount(np.cumsum(~is_empty)[is_empty], traffic[is_empty])
    longest = np.sort(missed[missed > 0])[::-1][:10].tolist()
    ordinary = ordinary_reach([max(each, _FEWEST_MISSED / _LULL_MARGIN) for each in [*longest, 0]])
    return _LULL_MARGIN * ordinary / REFERENCE_K
