"""Asking a long-running loop to stop, and ending its process if it does not."""

import faulthandler
import os
import select
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

# Under the 30 s that Kubernetes allows by default, and the minute that our own files ask for.
DEADLINE_SECONDS = 25.0

_STARTING_DEADLINE_SECONDS = 3
_WORKERS_GRACE_SECONDS = 1  # So that a worker can say where it is stuck before it is killed.
_SHOWN_CALLS = 6
_POLL_SECONDS = 0.05
_SIGNALS = signal.SIGTERM, signal.SIGINT
_SAME_SIGNAL_SECONDS = 0.1  # A wrapper such as `timeout` signals both its child and its group.


class Stopped(Exception):
    """A stop was asked for while starting, when there is nothing to finish."""


class StopFlag:
    """A plain flag: a signal handler may set it at any moment, so it cannot take a lock."""

    def __init__(self) -> None:
        self.requested = False
        self.has_started = False  # From then on, there may be work to finish.
        self.has_workers = False
        self._asked_at: float | None = None
        self._failure = ""
        self._wakeup: int | None = None

    @classmethod
    def on_signals(cls, *, has_deadline: bool = False) -> "StopFlag":
        """Set by SIGTERM and SIGINT. Raising instead would drop the batch being consumed.

        A second signal ends the process at once, and so does the deadline after any `request`.
        """
        stop = cls()
        # Python runs a handler only between calls into C, but writes to this pipe at once.
        signals, stop._wakeup = os.pipe()
        os.set_blocking(stop._wakeup, False)
        signal.set_wakeup_fd(stop._wakeup, warn_on_full_buffer=False)
        for number in _SIGNALS:
            signal.signal(number, lambda *_: stop.request())
        threading.Thread(target=stop._enforce, args=[signals, has_deadline], daemon=True).start()
        return stop

    @property
    def seconds_left(self) -> float:
        """Until the deadline."""
        return DEADLINE_SECONDS - (time.monotonic() - self._asked_at if self._asked_at else 0)

    def request(self, failure: str = "") -> None:
        """`failure` is the error that ends the process, to be shown even if stopping hangs."""
        self._failure = self._failure or failure
        was_requested, self.requested = self.requested, True
        if self._wakeup is not None and not was_requested:
            os.write(self._wakeup, b"\0")

    def check(self) -> None:
        if self.requested:
            raise Stopped

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.requested and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_SECONDS))

    def _enforce(self, signals: int, has_deadline: bool) -> None:
        signalled_at = None
        while True:
            if select.select([signals], [], [], _POLL_SECONDS if self._asked_at else None)[0]:
                number, now = os.read(signals, 1)[0], time.monotonic()
                if number in _SIGNALS:
                    signalled_at = signalled_at or now
                    if now - signalled_at > _SAME_SIGNAL_SECONDS:
                        _exit(128 + number, "stopped at once by a second signal")
                if number in (0, *_SIGNALS) and not self._asked_at:
                    self._asked_at, self.requested = now, True
                    if has_deadline:
                        # This timer also runs while C holds the GIL, and while Python shuts down.
                        faulthandler.dump_traceback_later(DEADLINE_SECONDS + 2, exit=True, file=2)
            if has_deadline and self._asked_at:
                self._exit_if_overdue(time.monotonic() - self._asked_at)

    def _exit_if_overdue(self, seconds: float) -> None:
        if not (self.has_started or self._failure) and seconds > _STARTING_DEADLINE_SECONDS:
            _exit(0)
        if seconds > DEADLINE_SECONDS + (_WORKERS_GRACE_SECONDS if self.has_workers else 0):
            overdue = (
                f"could not stop within {DEADLINE_SECONDS:g} s, as when Kafka or storage does not "
                f"answer; the next start repeats any unfinished work. It was in {_current_calls()}"
            )
            _exit(1, self._failure or overdue)


def _current_calls() -> str:
    """The main thread's, innermost first."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    calls = [
        f"{each.f_code.co_name} ({Path(each.f_code.co_filename).name}:{line})"
        for each, line in (traceback.walk_stack(frame) if frame else ())
    ]
    return ", from ".join(calls[:_SHOWN_CALLS]) or "Python's shutdown"


def _exit(status: int, message: str = "") -> NoReturn:
    """Takes no lock and runs no clean-up, since either may be what hangs."""
    if multiprocessing := sys.modules.get("multiprocessing"):
        for worker in multiprocessing.active_children():
            worker.kill()
    if message:
        with suppress(OSError):
            os.write(2, f"rulecast: {message}\n".encode(errors="replace"))
    os._exit(status)
