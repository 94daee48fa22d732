"""Asking a long-running loop to stop."""

import signal
import time

_NOTICE_SECONDS = 0.05


class Stopped(Exception):
    """A stop was asked for while starting, when there is nothing to finish."""


class StopFlag:
    """A plain flag: a signal handler may set it at any moment, so it cannot take a lock."""

    def __init__(self) -> None:
        self.requested = False

    @classmethod
    def on_signals(cls) -> "StopFlag":
        """A handler that raised would drop the batch that Kafka's client is gathering."""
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
            time.sleep(min(left, _NOTICE_SECONDS))
