"""Running several functions that read one source, so that they share each scan.

Each function gets a thread, but only one runs at a time and always in the same order, so they need
no locks, and results and logs do not depend on timing. A function runs until it calls
`source.run(job)`. Once all have done so or returned, one scan runs all their jobs.
"""

from collections.abc import Callable, Mapping
from queue import SimpleQueue
from threading import Thread, current_thread
from typing import Any, Generic, TypeVar

from rulecast_stream.datasets.scans.jobs import Job, JobSource
from rulecast_stream.datasets.source import Source
from rulecast_trainer.service.allocator import trim_heap

_Key = TypeVar("_Key")
_Result = TypeVar("_Result")
_JobResult = TypeVar("_JobResult")


def share_scans(
    source: Source, functions: Mapping[_Key, Callable[[JobSource], _Result]]
) -> dict[_Key, _Result | BaseException]:
    """Return each function's result or exception. Raises if a scan fails as a whole.

    Scans run on the calling thread, and no thread outlives the call.
    """
    clients = {key: _ScanClient(source, function) for key, function in functions.items()}
    replies: dict[_ScanClient[_Result], Any] = dict.fromkeys(clients.values())
    try:
        while replies:
            jobs = {}
            for client in list(replies):
                trim_heap()
                if (job := client.resume(replies.pop(client))) is not None:
                    jobs[client] = job
            if jobs:
                replies = dict(zip(jobs, source.scan(list(jobs.values())), strict=True))
    finally:
        for client in clients.values():
            client.cancel()
    return {key: client.outcome for key, client in clients.items()}


class _ScanCancelled(BaseException):
    """Unwinds a waiting function. It is no `Exception`, so that the function does not catch it."""


class _ScanClient(Generic[_Result]):
    """One function on its thread, and the `JobSource` that the function is given."""

    outcome: _Result | BaseException

    def __init__(self, source: Source, function: Callable[[JobSource], _Result]) -> None:
        self.time_field, self.is_stream = source.time_field, source.is_stream
        self._source, self._is_cancelled = source, False
        self._requests: SimpleQueue[Job[Any] | None] = SimpleQueue()
        self._replies: SimpleQueue[Any] = SimpleQueue()
        # Log records carry the thread's name, so it keeps the caller's.
        name = current_thread().name
        self._thread = Thread(target=self._call, args=[function], name=name, daemon=True)

    @property
    def has_many_parts(self) -> bool:
        return self._source.has_many_parts

    def run(self, job: Job[_JobResult]) -> _JobResult:
        if self._is_cancelled:
            raise _ScanCancelled
        self._requests.put(job)
        reply: _JobResult | BaseException = self._replies.get()
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def resume(self, reply: Any) -> Job[Any] | None:
        """Run the function until it asks for another job; None once it has ended."""
        if self._thread.is_alive():
            self._replies.put(reply)
        else:
            self._thread.start()
        return self._requests.get()

    def cancel(self) -> None:
        """Block until the function has ended; `run` raises in it from now on."""
        self._is_cancelled = True
        if self._thread.is_alive():
            self._replies.put(_ScanCancelled())
            self._thread.join()

    def _call(self, function: Callable[[JobSource], _Result]) -> None:
        try:
            self.outcome = function(self)
        except BaseException as error:
            self.outcome = error
        self._requests.put(None)
