"""The local engine. Arrow and the kernels release the GIL, so threads fill the cores."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Condition
from typing import Generic, TypeVar

import pyarrow as pa

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Each holds a few batches, and beyond this many they mostly wait for the GIL.
_MAX_THREADS = 8
_RESULTS_AHEAD = 16


class ThreadEngine:
    def run(
        self, task: Callable[[_Item], Iterator[_Result]], items: Sequence[_Item]
    ) -> Generator[_Result | None, None, None]:
        threads = min(pa.cpu_count(), _MAX_THREADS, len(items))
        started: deque[_Prefetcher[_Result]] = deque()
        with ThreadPoolExecutor(max(threads, 1)) as pool:
            try:
                for index in range(len(items)):
                    for item in items[index + len(started) : index + threads + 1]:
                        started.append(_Prefetcher(task(item), pool, _RESULTS_AHEAD))
                    yield from started[0]
                    started.popleft()
            finally:
                for relay in started:
                    relay.abandon()


def read_ahead(results: Iterator[_Result]) -> Generator[_Result, None, None]:
    """Make the next result on another thread while the caller uses this one."""
    with ThreadPoolExecutor(1) as pool:
        relay = _Prefetcher(results, pool, 1)
        try:
            yield from filter(None, relay)
        finally:
            relay.abandon()


class _Prefetcher(Generic[_Result]):
    """Runs an iterator on a thread, at most so many results ahead. Its Nones take no room."""

    def __init__(self, results: Iterator[_Result], pool: ThreadPoolExecutor, ahead: int) -> None:
        self._changed = Condition()
        self._ready: deque[_Result] = deque()
        self._is_abandoned = self._is_done = False
        self._work = pool.submit(self._fill, results, ahead)

    def __iter__(self) -> Iterator[_Result | None]:
        while True:
            with self._changed:
                if not self._ready and not self._is_done:
                    self._changed.wait()
                if self._is_done and not self._ready:
                    break
                result = self._ready.popleft() if self._ready else None
                self._changed.notify()
            yield result
        self._work.result()

    def abandon(self) -> None:
        self._work.cancel()
        with self._changed:
            self._is_abandoned = True
            self._changed.notify()

    def _fill(self, results: Iterator[_Result], ahead: int) -> None:
        try:
            for result in results:
                with self._changed:
                    self._changed.wait_for(lambda: len(self._ready) < ahead or self._is_abandoned)
                    if self._is_abandoned:
                        return
                    if result is not None:
                        self._ready.append(result)
                    self._changed.notify()
        finally:
            with self._changed:
                self._is_done = True
                self._changed.notify()
