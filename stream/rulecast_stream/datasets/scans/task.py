"""The task that threads and Spark's executors run: read one part, and feed its batches to jobs."""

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
    results: list[Any] | None = None  # Each job's result or exception, at the end of a part.
    read_problems: tuple[SkipLog, TimeReader] | None = None


@dataclass(frozen=True)
class ScanTask:
    info: SourceInfo
    projection: Projection
    jobs: Sequence[Job[Any]]
    drain: Callable[[Any], Any] | None  # Called on the first job's result after each batch.

    def run_part(self, times: TimeReader, part: Part) -> Iterator[TaskReport | None]:
        skipped, times, rows = SkipLog(), times.for_next_part(), 0
        for report in self.run_batches(
            BatchReader(self.info, self.projection, skipped, times).read_part(part)
        ):
            rows += report.rows
            if report.output or report.results:
                yield report._replace(rows=rows)
                rows = 0
            else:
                yield None  # Progress reports would fill the engine's queue and block this part.
        yield TaskReport(read_problems=(skipped, times))

    def run_batches(self, batches: Iterable[EventBatch]) -> Iterator[TaskReport]:
        results = [job.start() for job in self.jobs]
        for batch in batches:
            results = [_add_batch(*each, batch) for each in zip(self.jobs, results, strict=True)]
            if all(isinstance(result, Exception) for result in results):
                break
            yield TaskReport(len(batch), self.drain and self.drain(results[0]))
        yield TaskReport(results=results)


def merge_results(job: Job[Any], earlier: Any, later: Any) -> Any:
    failures = (each for each in (earlier, later) if isinstance(each, Exception))
    return next(failures, None) or job.merge(earlier, later)


def _add_batch(job: Job[Any], result: Any, batch: EventBatch) -> Any:
    if isinstance(result, Exception) or not len(batch := batch.within(job.projection.period)):
        return result
    try:
        return job.add(result, batch)
    except Exception as error:  # The job's caller raises it; the other jobs continue.
        return error
