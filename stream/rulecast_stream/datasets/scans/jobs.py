"""The protocol of a scan job: an aggregation over batches, as in map-reduce."""

from typing import Protocol, TypeVar

from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import Projection

_Result = TypeVar("_Result")
_Output = TypeVar("_Output", covariant=True)


class Job(Protocol[_Result]):
    """Each part of the data gets `start` and an `add` per batch; parts are merged in order.

    A job is shared by threads and pickled for Spark, so all mutable state belongs in its result.
    `add` and `merge` may mutate their first argument and return it.
    """

    @property
    def projection(self) -> Projection: ...
    def start(self) -> _Result: ...
    def add(self, result: _Result, batch: EventBatch, /) -> _Result: ...
    def merge(self, earlier: _Result, later: _Result, /) -> _Result: ...


class StreamingJob(Job[_Result], Protocol[_Result, _Output]):
    def drain(self, result: _Result, /) -> _Output:
        """Remove and return the output that is ready before the scan ends."""


class JobSource(Protocol):
    """The part of `Source` that training uses. `shared_scans.py` has a second implementation."""

    time_field: str | None
    is_stream: bool

    @property
    def has_many_parts(self) -> bool: ...
    def run(self, job: Job[_Result]) -> _Result:
        """Block until a scan has run the job, and return its result or raise its exception."""
