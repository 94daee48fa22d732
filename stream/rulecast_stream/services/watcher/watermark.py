"""How far one partition has come in event time."""

from collections import deque
from statistics import median_high, median_low

from rulecast_stream.columns.columns import Indexes

# Every reading is a median of events' times, so a few wild ones move nothing.
_SAMPLES = 31
_FIRST_SAMPLES = 5
_FEWEST_SAMPLES = 3


class Watermark:
    """A partition that is fully read, and has had no event for `quiet_ms`, is idle."""

    def __init__(self, taken_ms: int, quiet_ms: int) -> None:
        self._quiet_ms = quiet_ms
        self._heard_ms = taken_ms
        self._first_times: list[int] = []
        self._first_caught_up_ms: int | None = None
        self._was_idle = False
        self._times: deque[int] = deque(maxlen=_SAMPLES)
        self._delays: deque[int] = deque(maxlen=_SAMPLES)

    def hear(self, times_ms: Indexes, read_ms: int) -> None:
        """Take the times of some events, in the partition's order."""
        self._first_times += times_ms[: _FIRST_SAMPLES - len(self._first_times)].tolist()
        # Spread over the batch, so that in a backlog even a burst of wild times is outvoted.
        self._times.extend(times_ms[:: len(times_ms) // _SAMPLES + 1].tolist())
        self._delays.extend((read_ms - times_ms[-_SAMPLES:]).tolist())
        self._heard_ms = read_ms

    def read(self, asked_ms: int, caught_up_ms: int | None) -> int | None:
        """The partition's time, which may go back; None if nothing tells it.

        The broker last answered a question of `asked_ms`, and nothing is known beyond that. All
        that was written before `caught_up_ms` has been read.
        """
        readings = [median_low(self._times)] if len(self._times) >= _FEWEST_SAMPLES else []
        if caught_up_ms is not None:
            self._first_caught_up_ms = self._first_caught_up_ms or caught_up_ms
            if caught_up_ms - self._heard_ms >= self._quiet_ms:
                readings.append(caught_up_ms)
                self._was_idle = True
            elif self._delays:  # Events that usually come this late may still be on their way.
                readings.append(caught_up_ms - max(median_high(self._delays), 0))
        return min(max(readings), asked_ms) if readings else None

    @property
    def began_ms(self) -> int | None:
        """The event time at which reading began. The first few events may still correct it."""
        if not self._first_times:
            return self._first_caught_up_ms if self._was_idle else None
        return min(filter(None, [median_low(self._first_times), self._first_caught_up_ms]))
