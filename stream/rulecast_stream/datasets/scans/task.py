"""Giving batches to jobs. This is the task that threads and Spark's executors run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import Projection
from rulecast_stream.datasets.reader import BatchReader, SourceInfo
from rulecast_stream.datasets.scans.jobs import Job
from rulecast_stream.datasets.scans.planning import Part
from rulecast_stream.datasets.skipped import SkipLog
from rulecast_stream.datasets.times import TimeReader


class TaskReport(NamedTuple):
    rows: int = 0  # Read since the last report.
    output: Any = None
    results: list[Any] | None = None  # Each job's, or what it raised.
    notes: tuple[SkipLog, TimeReader] | None = None


@dataclass(frozen=True)
class ScanTask:
    root: SourceInfo
    needs: Projection
    jobs: Sequence[Job[Any]]
    drain: Callable[[Any], Any] | None  # Takes output from the first job's result after each batch.

    def of_part(self, times: TimeReader, part: Part) -> Iterator[TaskReport | None]:
        skipped, times, rows = SkipLog(), times.blank(), 0
        for report in self.of_batches(
            BatchReader(self.root, self.needs, skipped, times).of_part(part)
        ):
            rows += report.rows
            if report.output or report.results:
                yield report._replace(rows=rows)
                rows = 0
            else:
                yield None  # Mere counts would fill the engine's queue, and hold this part up.
        yield TaskReport(notes=(skipped, times))

    def of_batches(self, batches: Iterable[EventBatch]) -> Iterator[TaskReport]:
        results = [job.start() for job in self.jobs]
        for batch in batches:
            results = [_added(*each, batch) for each in zip(self.jobs, results, strict=True)]
            if all(isinstance(result, Exception) for result in results):
                break
            yield TaskReport(len(batch), self.drain and self.drain(results[0]))
        yield TaskReport(results=results)


def merged(job: Job[Any], earlier: Any, later: Any) -> Any:
    failures = (each for each in (earlier, later) if isinstance(each, Exception))
    return next(failures, None) or job.merge(earlier, later)


def _added(job: Job[Any], so_far: Any, batch: EventBatch) -> Any:
    if isinstance(so_far, Exception) or not len(batch := batch.within(job.needs.period)):
        return so_far
    try:
        return job.add(so_far, batch)
    except Exception as error:  # It is raised where the job came from, and the others go on.
        return error
