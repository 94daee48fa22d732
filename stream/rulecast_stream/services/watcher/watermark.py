"""One partition's watermark: its progress in event time."""

from collections import deque
from statistics import median_high, median_low

from rulecast_stream.columns.columns import Indexes

# Every estimate is a median of event times, so a few outliers move nothing.
_SAMPLES = 31
_FIRST_SAMPLES = 5
_MIN_SAMPLES = 3


class Watermark:
    """A partition that is fully read, and has had no event for `idle_timeout_ms`, is idle."""

    def __init__(self, assigned_ms: int, idle_timeout_ms: int) -> None:
        self._idle_timeout_ms = idle_timeout_ms
        self._last_event_ms = assigned_ms
        self._first_times: list[int] = []
        self._first_caught_up_ms: int | None = None
        self._was_idle = False
        self._times: deque[int] = deque(maxlen=_SAMPLES)
        self._delays: deque[int] = deque(maxlen=_SAMPLES)
        self._shipping_delays: deque[int] = deque(maxlen=_SAMPLES)

    def observe(self, times_ms: Indexes, sent_ms: Indexes, read_ms: int) -> None:
        """Sample the times and Kafka timestamps of some events, given in offset order."""
        self._first_times += times_ms[: _FIRST_SAMPLES - len(self._first_times)].tolist()
        # Spread over the batch, so that in a backlog even a burst of outliers is outvoted.
        self._times.extend(times_ms[:: len(times_ms) // _SAMPLES + 1].tolist())
        self._delays.extend((read_ms - times_ms[-_SAMPLES:]).tolist())
        self._shipping_delays.extend((sent_ms[-_SAMPLES:] - times_ms[-_SAMPLES:]).tolist())
        self._last_event_ms = read_ms

    def current(self, requested_ms: int, caught_up_ms: int | None) -> int | None:
        """The watermark, which may move backwards, or None if it is unknown.

        It never passes `requested_ms`, the time of the last request that the broker answered. All
        that was written before `caught_up_ms` has been read.
        """
        estimates = [median_low(self._times)] if len(self._times) >= _MIN_SAMPLES else []
        if caught_up_ms is not None:
            self._first_caught_up_ms = self._first_caught_up_ms or caught_up_ms
            if caught_up_ms - self._last_event_ms >= self._idle_timeout_ms:
                estimates.append(caught_up_ms)
                self._was_idle = True
            elif self._delays:  # Events that usually come this late may still be on their way.
                estimates.append(caught_up_ms - max(median_high(self._delays), 0))
        return min(max(estimates), requested_ms) if estimates else None

    @property
    def shipping_delay_ms(self) -> int | None:
        """How old the last events were when they were sent, or None if there are too few."""
        delays = self._shipping_delays
        return max(median_low(delays), 0) if len(delays) >= _MIN_SAMPLES else None

    @property
    def began_ms(self) -> int | None:
        """The event time at which reading began. The first few events may still correct it."""
        if not self._first_times:
            return self._first_caught_up_ms if self._was_idle else None
        return min(filter(None, [median_low(self._first_times), self._first_caught_up_ms]))
