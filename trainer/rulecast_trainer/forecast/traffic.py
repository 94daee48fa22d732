"""How many events a window usually has, and how long a silence is still normal."""

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.core.time import HOUR_MS
from rulecast_stream.detectors.bands.document import REFERENCE_K
from rulecast_trainer.forecast.calendar import Calendar, Times
from rulecast_trainer.forecast.day_table import DayTable
from rulecast_trainer.forecast.peaks import normal_maximum

# A Poisson count with a mean of 15 is 0 about as rarely as a normal error exceeds 5 deviations.
_MIN_MISSED = 15
_LULL_MARGIN = 2


def expected_traffic(
    times_ms: Times, events: Times, at_ms: Times, interval_ms: int, calendar: Calendar | None
) -> Floats:
    """Events per window, averaged by hour so that rare ones have a rate. No calendar: one mean."""
    if calendar is None:
        return np.full(len(at_ms), events.mean())
    days = DayTable(times_ms, events.astype(np.float64), max(HOUR_MS, interval_ms), calendar)
    return days.profile_at(at_ms)


def fit_lull(events: Times, traffic: Floats) -> float:
    """`BandDocument.lull`, from past silences: bursty events leave longer ones than Poisson's."""
    is_empty = events == 0
    missed = np.bincount(np.cumsum(~is_empty)[is_empty], traffic[is_empty])
    longest = np.sort(missed[missed > 0])[::-1][:10].tolist()
    normal = normal_maximum([max(each, _MIN_MISSED / _LULL_MARGIN) for each in [*longest, 0]])
    return _LULL_MARGIN * normal / REFERENCE_K
