"""Limits for scores, from the peaks that they reached in ordinary traffic."""

from collections.abc import Iterable

from rulecast_stream.core.time import HOUR_MS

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
