"""When the baseline is learned: often while history is short, and seldom later."""

from rulecast_stream.core.time import MINUTE_MS

# Each divides the next, so that two trainers with a like history pick the same times.
_WAITS_MS = [minutes * MINUTE_MS for minutes in (1, 5, 15, 30, 60, 180, 360, 720, 1440)]
_GROWTH = 3  # History grows by at most a third between two runs.


def next_training_ms(first_ms: int, last_ms: int, longest_wait_ms: int) -> int:
    """The first round time after `last_ms`, for a history that began at `first_ms`."""
    fitting = (wait for wait in _WAITS_MS if wait * _GROWTH <= last_ms - first_ms)
    wait_ms = min(max(fitting, default=_WAITS_MS[0]), longest_wait_ms)
    return last_ms - last_ms % wait_ms + wait_ms
