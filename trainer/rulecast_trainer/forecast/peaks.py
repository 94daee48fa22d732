"""Telling a series' past incidents from how far it ordinarily strays."""

from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats

_MOST_INCIDENTS = 6
_INCIDENT_RATIO = 2.5  # A peak this many times the next is an incident, as are all above it.
_LONE_PEAK_RATIO = 1.4  # The highest ordinary peak counts for at most this many times the next.
_EPISODES = 20  # Peaks less than half of this share of the history apart are one episode.


class Peak(NamedTuple):
    height: float
    rows: slice  # The episode around it.


def running_means(values: Floats, windows: int) -> Floats:
    """The mean of each `windows` values in a row, placed at the first of them."""
    return np.convolve(values, np.full(windows, 1 / windows), "valid")


def highest_peaks(means: Floats, windows: int, history_windows: int) -> list[Peak]:
    """The highest point of each of a few separate episodes, highest first."""
    left = means.copy()
    peaks: list[Peak] = []
    margin = history_windows // _EPISODES // 2 + windows
    while len(peaks) <= _MOST_INCIDENTS and np.isfinite(height := left[top := left.argmax()]):
        # An episode lasts while it stays high, however long that is.
        calm = np.r_[-1, np.flatnonzero(left <= abs(height) / 2), len(left)]
        start = min(calm[np.searchsorted(calm, top) - 1] + 1, top - margin)
        end = max(calm[np.searchsorted(calm, top, side="right")] + windows, top + margin + 1)
        peaks.append(Peak(max(float(height), 0), slice(max(start, 0), end)))
        left[peaks[-1].rows] = -np.inf
    return peaks


def count_incidents(heights: list[float]) -> int:
    """How many of the highest peaks stand clear of the rest."""
    gaps = (
        rank
        for rank in range(1, min(len(heights), _MOST_INCIDENTS + 1))
        if heights[rank - 1] > _INCIDENT_RATIO * heights[rank]
    )
    return max(gaps, default=0)


def ordinary_reach(heights: list[float]) -> float:
    """The highest peak that is to be expected again. `heights` are in falling order."""
    if incidents := count_incidents(heights):
        return heights[incidents]
    return (
        min(heights[0], _LONE_PEAK_RATIO * heights[1]) if heights[1:] else max(heights, default=0)
    )
