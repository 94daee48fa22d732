"""Work that reads the data, written so that it can share its scans with other work.

A `Job` is one pass. `Steps` are a generator that yields a job whenever it needs one, and is sent
the job's result. `run_together` gives the jobs of several such generators to a single scan.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.memory import give_back_memory
from rulecast_stream.datasets.projection import Projection

_Key = TypeVar("_Key")
_Result = TypeVar("_Result")
_Output = TypeVar("_Output", covariant=True)

# What the work that shares a scan may hold between them.
_SHARED_BYTES = 2**30


class Job(Protocol[_Result]):
    """It is pickled for Spark and shared by threads, so all that changes is in its result.

    `add` and `merge` may change their first argument, and give it back.
    """

    @property
    def needs(self) -> Projection: ...
    def start(self) -> _Result: ...
    def add(self, so_far: _Result, batch: EventBatch, /) -> _Result: ...
    def merge(self, earlier: _Result, later: _Result, /) -> _Result: ...


class StreamingJob(Job[_Result], Protocol[_Result, _Output]):
    def drain(self, so_far: _Result, /) -> _Output:
        """Take out what can be passed on before the scan ends."""


class Scans(Protocol):
    def scan(self, jobs: Sequence[Job[Any]]) -> list[Any]:
        """Each job's result, or the exception that it raised."""


Steps = Generator[Job[Any], Any, _Result]


def scanned(job: Job[_Result]) -> Steps[_Result]:
    result: _Result = yield job
    return result


def run_alone(source: Scans, steps: Steps[_Result]) -> _Result:
    outcome = run_together(source, {None: steps})[None]
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def run_together(
    source: Scans, work: Mapping[_Key, Steps[_Result]]
) -> dict[_Key, _Result | Exception]:
    """The failure of one stops no other; a scan that fails as a whole raises."""
    outcomes: dict[_Key, _Result | Exception] = {}
    answers: dict[_Key, Any] = dict.fromkeys(work)
    while answers:
        jobs: dict[_Key, Job[Any]] = {}
        for key in list(answers):
            give_back_memory()
            resume = work[key].throw if isinstance(answers[key], Exception) else work[key].send
            try:
                jobs[key] = resume(answers.pop(key))
            except StopIteration as end:
                outcomes[key] = end.value
            except Exception as error:
                outcomes[key] = error
        if jobs:
            answers = dict(zip(jobs, source.scan(list(jobs.values())), strict=True))
    return {key: outcomes[key] for key in work}


def fitting_groups(held_bytes: Mapping[_Key, int]) -> Iterator[list[_Key]]:
    """Divide work into groups that fit in memory together, however much of it there is."""
    group: list[_Key] = []
    for key, size in held_bytes.items():
        if group and sum(map(held_bytes.__getitem__, group)) + size > _SHARED_BYTES:
            yield group
            group = []
        group.append(key)
    if group:
        yield group
