"""How wide the bands are: the deviation of a window, and of several windows in a row."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_stream.detectors.bands.document import REFERENCE_K, Span
from rulecast_trainer.forecast.calendar import Times
from rulecast_trainer.forecast.peaks import (
    count_incidents,
    highest_peaks,
    ordinary_reach,
    running_means,
)
from rulecast_trainer.forecast.robust import (
    Spread,
    daily_spread,
    median,
    middle_spread,
    spread,
    wary_spread,
)

SPANS = (1, 4, 16)

_NORMAL_REACH = 3.75  # About the largest of a few thousand normal errors, in deviations.
_TAIL_MARGIN = 3  # What reached further than that is allowed this many times the excess.
_RANGE_MARGIN = 1.1
_DRIFT_MARGIN = 1.25  # A history holds few independent samples of a slow error.
# Following the time of day has to narrow the band by this share: for normal, and heavy, tails.
_DAILY_GAINS = 0.02, 0.1


class Residuals(NamedTuple):
    """What the forecast missed on rows that it did not fit."""

    errors: Floats
    clock_ms: Times
    smallest_deviation: float
    with_noise: Callable[[Floats], Floats]  # Widens each row's deviation as the judge would.


def learn_deviation(
    past: Residuals, remembered: Floats, at_clock_ms: Times | None
) -> tuple[Floats, list[Span]]:
    """The deviation at these times of day, or at all times, and the spans that go with it.

    `remembered` are the series' own values, as far back as its range is remembered.
    """
    rows = len(past.errors)
    everything = np.ones(rows, np.bool_)
    rough = past.with_noise(_fit(past, everything, at_clock_ms, wary_spread)[:rows])
    ordinary = ~_incidents(past.errors / rough)
    ordinary = ordinary if 2 * ordinary.sum() >= rows else everything
    deviation = _fit(past, ordinary, at_clock_ms, spread)
    scaled = (past.errors / past.with_noise(deviation[:rows]))[ordinary]
    middle = median(remembered[-rows:])
    spans = [_span(scaled, remembered, middle, windows) for windows in _spans_for(len(scaled))]
    return deviation[rows:], spans


def _spans_for(rows: int) -> Iterator[int]:
    return (windows for windows in SPANS if rows >= 4 * windows)


def _fit(past: Residuals, rows: Mask, at_clock_ms: Times | None, measure: Spread) -> Floats:
    """The deviation of each past row, and then of each wanted time."""
    errors, known = past.errors[rows], len(past.errors)
    doubt = 1 + 8 / len(errors)  # A few dozen errors can understate the spread by a third.
    overall = max(measure(errors) * doubt, past.smallest_deviation)
    constant = np.full(known + (1 if at_clock_ms is None else len(at_clock_ms)), overall)
    if at_clock_ms is None:
        return constant
    daily = daily_spread(errors, past.clock_ms[rows], np.r_[past.clock_ms, at_clock_ms], measure)
    daily = np.maximum(daily * doubt, overall / 10)
    (daily_size, daily_stretch), constant_parts = (
        _log_width(errors, past.with_noise(each[:known])[rows]) for each in (daily, constant)
    )
    # On a bursty series the hours differ by chance, and a quiet one makes every burst look huge.
    needed_gain = min(max(daily_stretch, _DAILY_GAINS[0]), _DAILY_GAINS[1])
    return daily if daily_size + daily_stretch + needed_gain < sum(constant_parts) else constant


def _log_width(errors: Floats, deviation: Floats) -> tuple[float, float]:
    """The size of a band of this shape, and its stretch to hold all but the worst episodes."""
    reaches = [_heights(side * errors / deviation, 1, len(errors))[:4][-1] for side in (1, -1)]
    stretches = np.maximum(np.array(reaches) / _NORMAL_REACH, 1)
    return float(np.log(deviation).mean()), float(np.log(stretches).mean())


def _incidents(scaled: Floats) -> Mask:
    marked = np.zeros(len(scaled), np.bool_)
    for windows in _spans_for(len(scaled)):
        means = running_means(scaled, windows)
        least = REFERENCE_K * _plain(means, windows)
        for side in (1, -1):
            peaks = highest_peaks(side * means, windows, len(scaled))
            for peak in peaks[: count_incidents([peak.height for peak in peaks])]:
                marked[peak.rows] |= peak.height > least
    return marked


def _span(scaled: Floats, remembered: Floats, middle: float, windows: int) -> Span:
    means, levels = running_means(scaled, windows), running_means(remembered - middle, windows)
    plain = _plain(means, windows)

    def reach(of: Floats) -> float:
        return ordinary_reach(_heights(of, windows, len(scaled)))

    def stretched(of: Floats) -> float:
        return plain + _TAIL_MARGIN * max(reach(of) - _NORMAL_REACH * plain, 0) / REFERENCE_K

    return Span(
        windows=windows,
        plain=plain,
        below=stretched(-means),
        above=stretched(means),
        floor=middle - _RANGE_MARGIN * reach(-levels),
        ceiling=middle + _RANGE_MARGIN * reach(levels),
    )


def _plain(means: Floats, windows: int) -> float:
    """Errors that drift together average out more slowly than independent ones."""
    return 1.0 if windows == 1 else max(float(windows**-0.5), _DRIFT_MARGIN * middle_spread(means))


def _heights(means: Floats, windows: int, history_windows: int) -> list[float]:
    return [peak.height for peak in highest_peaks(means, windows, history_windows)]
