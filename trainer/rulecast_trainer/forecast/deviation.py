"""Band widths from the forecast's residuals: for one window, and for means of several."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_stream.detectors.bands.document import REFERENCE_K, Span
from rulecast_trainer.forecast import peaks, robust
from rulecast_trainer.forecast.calendar import Times

SPANS = (1, 4, 16)

_NORMAL_MAX = 3.75  # About the largest of a few thousand normal errors, in deviations.
_TAIL_MARGIN = 3  # A peak beyond that stretches its side by this many times the excess.
_RANGE_MARGIN = 1.1
_DRIFT_MARGIN = 1.25  # A history has few independent samples of autocorrelated errors.
# The least share by which an hourly deviation must narrow the band: with normal, and heavy, tails.
_HOURLY_GAINS = 0.02, 0.1


class Residuals(NamedTuple):
    """The forecast's out-of-fold errors, with the time of day of each."""

    errors: Floats
    clock_ms: Times
    min_deviation: float
    with_noise: Callable[[Floats], Floats]  # Adds sampling noise, as `BandDetector` does.


def fit_deviation(
    past: Residuals, remembered: Floats, at_clock_ms: Times | None
) -> tuple[Floats, list[Span]]:
    """The deviation at each of `at_clock_ms` (one constant for None), and the spans.

    A first fit finds past incidents, and a second leaves them out. `remembered` holds the series'
    values for as far back as the `memory` setting.
    """
    rows = len(past.errors)
    all_rows = np.ones(rows, np.bool_)
    rough = past.with_noise(_fit_scale(past, all_rows, at_clock_ms, robust.initial_scale)[:rows])
    inliers = ~_incident_rows(past.errors / rough)
    inliers = inliers if 2 * inliers.sum() >= rows else all_rows
    deviation = _fit_scale(past, inliers, at_clock_ms, robust.tail_scale)
    scaled = (past.errors / past.with_noise(deviation[:rows]))[inliers]
    level = robust.median(remembered[-rows:])
    spans = [_fit_span(scaled, remembered, level, windows) for windows in _spans_for(len(scaled))]
    return deviation[rows:], spans


def _spans_for(rows: int) -> list[int]:
    return [windows for windows in SPANS if rows >= 4 * windows]


def _fit_scale(
    past: Residuals, rows: Mask, at_clock_ms: Times | None, estimate: robust.Estimator
) -> Floats:
    """The deviation of each past row, then of each of `at_clock_ms`: hourly, or else constant."""
    errors, known = past.errors[rows], len(past.errors)
    inflation = 1 + 8 / len(errors)  # A few dozen errors can understate the scale by a third.
    overall = max(estimate(errors) * inflation, past.min_deviation)
    constant = np.full(known + (1 if at_clock_ms is None else len(at_clock_ms)), overall)
    if at_clock_ms is None:
        return constant
    all_clock_ms = np.r_[past.clock_ms, at_clock_ms]
    hourly = robust.hourly_scale(errors, past.clock_ms[rows], all_clock_ms, estimate)
    hourly = np.maximum(hourly * inflation, overall / 10)
    (hourly_size, hourly_stretch), constant_parts = (
        _log_width(errors, past.with_noise(each[:known])[rows]) for each in (hourly, constant)
    )
    # On a bursty series hours differ by chance, and a quiet hour makes every burst look huge.
    needed_gain = min(max(hourly_stretch, _HOURLY_GAINS[0]), _HOURLY_GAINS[1])
    return hourly if hourly_size + hourly_stretch + needed_gain < sum(constant_parts) else constant


def _log_width(errors: Floats, deviation: Floats) -> tuple[float, float]:
    """The mean log deviation, and the mean log stretch that covers a side's fourth peak."""
    maxima = [_peak_heights(side * errors / deviation, 1, len(errors))[:4][-1] for side in (1, -1)]
    stretches = np.maximum(np.array(maxima) / _NORMAL_MAX, 1)
    return float(np.log(deviation).mean()), float(np.log(stretches).mean())


def _incident_rows(scaled: Floats) -> Mask:
    is_incident = np.zeros(len(scaled), np.bool_)
    for windows in _spans_for(len(scaled)):
        means = peaks.moving_average(scaled, windows)
        min_height = REFERENCE_K * _deviation_of_mean(means, windows)
        for side in (1, -1):
            top = peaks.highest_peaks(side * means, windows, len(scaled))
            for peak in top[: peaks.count_incidents([peak.height for peak in top])]:
                is_incident[peak.rows] |= peak.height > min_height
    return is_incident


def _fit_span(scaled: Floats, remembered: Floats, level: float, windows: int) -> Span:
    means, levels = (peaks.moving_average(each, windows) for each in (scaled, remembered - level))
    plain = _deviation_of_mean(means, windows)

    def maximum(values: Floats) -> float:
        return peaks.normal_maximum(_peak_heights(values, windows, len(scaled)))

    def stretched(values: Floats) -> float:
        return plain + _TAIL_MARGIN * max(maximum(values) - _NORMAL_MAX * plain, 0) / REFERENCE_K

    return Span(
        windows=windows,
        plain=plain,
        below=stretched(-means),
        above=stretched(means),
        floor=level - _RANGE_MARGIN * maximum(-levels),
        ceiling=level + _RANGE_MARGIN * maximum(levels),
    )


def _deviation_of_mean(means: Floats, windows: int) -> float:
    """At least 1 / sqrt(windows), and more where the errors are autocorrelated."""
    if windows == 1:
        return 1.0
    return max(float(windows**-0.5), _DRIFT_MARGIN * robust.mad_scale(means))


def _peak_heights(means: Floats, windows: int, history_windows: int) -> list[float]:
    return [peak.height for peak in peaks.highest_peaks(means, windows, history_windows)]
