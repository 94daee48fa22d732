"""Looking for a sharp change at the end of a series of volumes, one for each minute."""

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.jit.decorators import inline, noalloc_kernel

MIN_MINUTES = 15
_WINDOWS = (2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30, 40)
_LEVEL_MINUTES = 60
_NOISE_MINUTES = 180
_BLOCK_MINUTES = 3  # Sessions last minutes, so single minutes understate the noise.
_VISIT_MINUTES = 4
_MIN_DISPERSION = 1.5
_LULL = 0.65  # Real traffic sinks to this share of its level for no reason.
_MAX_RATIO = 0.58
_BRIEF_WEIGHT = 0.2  # A small site restarts in two minutes, and nobody need wake for that.


@inline
def _total(values: Floats, start: int, end: int) -> float:
    total = 0.0
    for index in range(start, end):
        total += values[index]
    return total


@inline
def _median(values: Floats, start: int, end: int) -> float:
    """The lower one. Numba's own allocates, and takes many seconds to compile."""
    median = np.inf
    for value in values[start:end]:
        if value < median:
            count = 0
            for other in values[start:end]:
                count += other <= value
            if 2 * count >= end - start:
                median = value
    return float(median)


@inline
def _count_empty(values: Floats, end: int) -> int:
    count = 0
    for value in values[max(end - _NOISE_MINUTES, 0) : end]:
        count += value == 0
    return count


@noalloc_kernel
def dispersion(volumes: Floats, end: int) -> float:
    """The variance as a multiple of the mean, from the differences of neighbouring blocks."""
    count = noise = 0.0
    for middle in range(max(end - _NOISE_MINUTES, _BLOCK_MINUTES), end - _BLOCK_MINUTES + 1):
        earlier = _total(volumes, middle - _BLOCK_MINUTES, middle)
        later = _total(volumes, middle, middle + _BLOCK_MINUTES)
        if earlier + later > 0:
            # The cap keeps the edges of one flood from hiding the next drop.
            noise += min((later - earlier) ** 2 / (later + earlier), 30 + 10 * noise / (count + 1))
            count += 1
    return max(noise / max(count, 1.0) * (1 + 10 / end), _MIN_DISPERSION)


@noalloc_kernel
def find_drop(volumes: Floats, least: float, most: float) -> tuple[float, int, float]:
    """The best score of any window, that window, and the volume expected in a minute of it.

    That is the level just before the window, kept from `least` to `most`. The score is a
    quasi-Poisson log-likelihood ratio against a lull, which allows for the level's own error.
    """
    best, best_window, best_level = 0.0, 0, 0.0
    for window in _WINDOWS:
        start = len(volumes) - window
        if start < MIN_MINUTES:
            break
        actual, first = _total(volumes, start, len(volumes)), max(start - _LEVEL_MINUTES, 0)
        if max(actual / window, volumes[-1]) >= _MAX_RATIO * most:
            continue
        level = min(max(_median(volumes, first, start), least), most)
        if max(actual / window, volumes[-1]) >= _MAX_RATIO * level:
            continue
        lull, known = _LULL * level, 2 * (start - first)
        pooled = (actual + lull * known) / (window + known)
        fit = lull * known * np.log(lull / pooled)
        fit += actual * np.log(max(actual, 1e-9) / window / pooled)
        score = fit / dispersion(volumes, start) * (_BRIEF_WEIGHT if window < 3 else 1)
        empty = _count_empty(volumes, start)
        if empty:
            # Where minutes are often empty, visits are few, and each spans several minutes.
            score = min(score, window / _VISIT_MINUTES * np.log(min(start, _NOISE_MINUTES) / empty))
        if score > best:
            best, best_window, best_level = score, window, level
    return best, best_window, best_level
