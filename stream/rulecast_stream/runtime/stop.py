"""Asking a long-running loop to stop."""

import signal
import time

_POLL_SECONDS = 0.05


class Stopped(Exception):
    """A stop was asked for while starting, when there is nothing to finish."""


class StopFlag:
    """A plain flag: a signal handler may set it at any moment, so it cannot take a lock."""

    def __init__(self) -> None:
        self.requested = False

    @classmethod
    def on_signals(cls) -> "StopFlag":
        """Set by SIGTERM and SIGINT. Raising instead would drop the batch being consumed."""
        stop = cls()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.request())
        return stop

    def request(self) -> None:
        self.requested = True

    def check(self) -> None:
        if self.requested:
            raise Stopped

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.requested and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_SECONDS))
