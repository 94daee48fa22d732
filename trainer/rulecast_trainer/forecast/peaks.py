"""Declustered peaks of the residuals, which tell past incidents from normal extremes."""

from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats

_MAX_INCIDENTS = 6
_INCIDENT_RATIO = 2.5  # A peak this many times the next is an incident, as are all above it.
_LONE_PEAK_RATIO = 1.4  # The top normal peak is capped at this many times the next.
_EPISODES = 20  # An episode spans at least the history's length divided by this.


class Peak(NamedTuple):
    height: float
    rows: slice  # The episode around it.


def moving_average(values: Floats, windows: int) -> Floats:
    """The mean of each `windows` consecutive values, at the index of the first."""
    return np.convolve(values, np.full(windows, 1 / windows), "valid")


def highest_peaks(means: Floats, windows: int, history_windows: int) -> list[Peak]:
    """The highest point of each of a few separate episodes, highest first."""
    rest = means.copy()
    peaks: list[Peak] = []
    margin = history_windows // _EPISODES // 2 + windows
    while len(peaks) <= _MAX_INCIDENTS and np.isfinite(height := rest[top := rest.argmax()]):
        # An episode extends for as long as it stays above half of its peak.
        low = np.r_[-1, np.flatnonzero(rest <= abs(height) / 2), len(rest)]
        start = min(low[np.searchsorted(low, top) - 1] + 1, top - margin)
        end = max(low[np.searchsorted(low, top, side="right")] + windows, top + margin + 1)
        peaks.append(Peak(max(float(height), 0), slice(max(start, 0), end)))
        rest[peaks[-1].rows] = -np.inf
    return peaks


def count_incidents(heights: list[float]) -> int:
    """How many of the highest peaks lie above a gap of `_INCIDENT_RATIO`."""
    ranks = range(1, min(len(heights), _MAX_INCIDENTS + 1))
    return max((n for n in ranks if heights[n - 1] > _INCIDENT_RATIO * heights[n]), default=0)


def normal_maximum(heights: list[float]) -> float:
    """The highest peak that is not an incident. `heights` are in descending order."""
    if incidents := count_incidents(heights):
        return heights[incidents]
    if len(heights) < 2:
        return max(heights, default=0)
    return min(heights[0], _LONE_PEAK_RATIO * heights[1])
