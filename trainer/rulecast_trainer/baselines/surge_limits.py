"""Limits for scores, from the peaks that they reached in ordinary traffic."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rulecast_stream.core.time import HOUR_MS
from rulecast_stream.detectors.surges.traits import TRAITS, SliceKey

Peak = tuple[int, SliceKey, float]  # A slice's highest score in the hour from that time.

_EPISODE_MS = 8 * HOUR_MS
_MARGIN = 1.3


def limit_above(peaks: Iterable[tuple[int, float]], spared: int) -> float:
    """A little above all episodes but the `spared` highest, which may be unnoticed attacks.

    Each peak is a time and a score. With too few episodes it is 0.
    """
    episodes: list[int] = []
    for time_ms, score in sorted(peaks, key=lambda peak: (-peak[1], peak[0])):
        if all(abs(time_ms - other_ms) >= _EPISODE_MS for other_ms in episodes):
            if len(episodes) == spared:
                return round(_MARGIN * score, 1)
            episodes.append(time_ms)
    return 0.0


def slice_limits(peaks: Sequence[Peak]) -> dict[SliceKey, float]:
    """For the slices that peaked more than once."""
    limits = {key: limit_above(each, spared=1) for key, each in _by_slice(peaks).items()}
    return {key: limit for key, limit in limits.items() if limit}


def trait_limits(peaks: Sequence[Peak]) -> dict[str, float]:
    """Each slice counts once, so that one that peaks every day leaves the others their limit."""
    by_trait: dict[str, list[tuple[int, float]]] = defaultdict(list)
    for key, each in _by_slice(peaks).items():
        by_trait[TRAITS[key.trait].name].append(max(each, key=lambda peak: peak[::-1]))
    limits = {name: limit_above(by_trait[name], spared=2) for name in sorted(by_trait)}
    return {name: limit for name, limit in limits.items() if limit}


def _by_slice(peaks: Sequence[Peak]) -> dict[SliceKey, list[tuple[int, float]]]:
    by_slice = defaultdict(list)
    for time_ms, key, score in peaks:
        by_slice[key].append((time_ms, score))
    return by_slice
